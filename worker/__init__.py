"""The deployed service and its command line. Not a stable Python API."""
