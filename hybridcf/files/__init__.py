"""Files of ratings, users and items: reading them as people save them, and writing exports."""

from hybridcf.files.dataset import Dataset, Item
from hybridcf.files.loading import load_dataset
from hybridcf.files.options import ReadOptions
from hybridcf.files.report import FileError, Report

__all__ = ["Dataset", "FileError", "Item", "ReadOptions", "Report", "load_dataset"]
