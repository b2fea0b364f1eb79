"""Sparse similarity rows: the nearest neighbours of each user and item."""
