"""Neighbours by each user's own feature weights, from Fong, Ho and Hang (2008)."""

from hybridcf.models.preference.model import PreferenceModel

__all__ = ["PreferenceModel"]
