"""Stored options by name, their variants, and who has been shown which. Nothing here loads NumPy."""
