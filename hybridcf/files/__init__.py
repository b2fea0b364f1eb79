"""Files of ratings, users and items."""

from hybridcf.files.dataset import Dataset, Item
from hybridcf.files.loading import load_dataset

__all__ = ["Dataset", "Item", "load_dataset"]
