"""The rating head's genes: their names, their places in a chromosome and their untuned values."""

import numpy as np

# Of the whole case.
TERMS = (
    "offset",
    "user_bias",
    "item_bias",
    "user_residual",
    "item_residual",
    "rated_items_bias",
    "raters_bias",
    "user_activity",
    "item_popularity",
)
PULLS = ("user_habits", "item_habits")

# Of each neighbour: what makes it similar, and what it then says.
SIMILARITIES = (
    "correlation",
    "overlap",
    "popularity",
    "attributes",
    "same_sitting",
    "recency",
    "disagreement",
    "popularity_gap",
    "bias_gap",
    "extremity",
)
VOTES = ("residual", "bias", "own_offset", "neighbour_offset")
# Of a whole side: what moves the threshold.
CONTEXTS = ("threshold", "crowd", "mean_correlation", "mean_overlap")

# The sitting is a second, differently tuned look at the item side.
NEIGHBOURHOODS = ("items", "users", "sitting")
_OF_NEIGHBOURHOOD = (*SIMILARITIES, *VOTES, "confidence", *CONTEXTS)

N_TERMS, N_SIMILARITIES, N_CONTEXTS = len(TERMS), len(SIMILARITIES), len(CONTEXTS)
CONFIDENCE = N_SIMILARITIES + len(VOTES)
FIRST_CONTEXT = CONFIDENCE + 1
FIRST_NEIGHBOURHOOD, NEIGHBOURHOOD_SIZE = N_TERMS + len(PULLS), len(_OF_NEIGHBOURHOOD)

NAMES = (
    *(f"rating.{name}" for name in TERMS + PULLS),
    *(f"rating.{neighbourhood}.{name}" for neighbourhood in NEIGHBOURHOODS for name in _OF_NEIGHBOURHOOD),
)

# fmt: off
UNTUNED = np.array([
    -0.3, 0.95, 0.9, 0.0, -0.3, -0.6, -0.7, 0.0, 0.0, 0.1, 0.1,
    1.6, 1.0, -0.7, 1.0, 0.2, 0.2, -0.1, -0.25, -0.13, 0.03, 1.1, 0.1, 0.7, -0.4, 0.2, 0.0, 0.3, 0.0, -0.5,
    1.2, 0.6, -0.3, 0.3, 0.3, 0.4, -0.2, 0.1, -0.1, 0.0, 1.0, 0.2, 0.5, -0.8, 0.3, -0.4, 0.5, 0.0, -0.3,
    0.0, 0.0, 0.0, 0.2, 0.3, 0.3, 0.0, 0.0, 0.0, 0.0, 0.8, 0.3, 0.0, 0.0, 0.0, 0.05, 0.0, 0.0, 0.0,
])
# fmt: on
