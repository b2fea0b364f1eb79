"""A streaming hybrid collaborative-filtering recommender."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hybridcf.recommender import Recommender

__all__ = ["Recommender"]


def __getattr__(name: str) -> Any:
    # On demand, so that the client and the commands start without numba.
    if name == "Recommender":
        from hybridcf.recommender import Recommender

        return Recommender
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
