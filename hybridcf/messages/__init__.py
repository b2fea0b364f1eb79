"""What travels on the topics: types, limits and decoders. Nothing here loads NumPy or numba."""
