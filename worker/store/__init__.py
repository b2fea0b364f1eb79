"""Redis, which is the record. Nothing here loads numba, so commands can use it and still start quickly."""

from worker.store.connection import explained, stored_rating_range
from worker.store.head import Head, StoreError, number
from worker.store.journal import Store

__all__ = ["Head", "Store", "StoreError", "explained", "number", "stored_rating_range"]
