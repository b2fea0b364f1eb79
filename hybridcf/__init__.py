"""A streaming hybrid collaborative-filtering recommender."""
