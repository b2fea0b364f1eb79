"""The rating head's genes: their names, their untuned values and their places in a chromosome.

The untuned values are one fit to the training parts of four public data sets.
"""

import numpy as np

# Of the whole case.
TERMS = {
    "offset": 0.00,
    "user_bias": 0.99,
    "item_bias": 0.99,
    "user_residual": -0.19,  # the mean of what the biases leave of the user's ratings
    "item_residual": -0.24,
    "rated_items_bias": -1.16,  # the mean bias of the items that the user chose
    "raters_bias": -0.62,
    "user_activity": -0.24,  # log of the number of ratings
    "item_popularity": -0.06,
}
PULLS = {
    "user_habits": 0.30,
    "item_habits": 0.10,
}

# The genes below have a value for each of these. The sitting is a second look at the item side, with genes of its own.
NEIGHBOURHOODS = ("items", "users", "sitting")
# What makes a neighbour similar.
SIMILARITIES = {
    "correlation": (1.02, 0.43, -0.26),
    "overlap": (0.84, 0.29, 0.04),
    "popularity": (-0.36, -0.06, 0.04),
    "attributes": (0.13, 0.13, -0.55),
    "same_sitting": (0.03, 0.17, 0.31),
    "recency": (0.30, 0.64, 0.06),
    "disagreement": (-0.09, -0.08, -0.03),
    "popularity_gap": (-0.10, -0.05, -0.06),
    "bias_gap": (-0.07, -0.01, 0.06),
}
# What a neighbour says.
VOTES = {
    "residual": (1.53, 1.40, 0.70),
    "bias": (0.12, 0.09, 0.30),
    "own_offset": (
        0.73,
        0.48,
        -0.07,
    ),  # the user's, or target's, mean residual on the ratings shared with the neighbour
    "neighbour_offset": (-0.53, -1.51, 0.28),  # the neighbour's, on the same
    "confidence": (0.02, 0.24, 0.16),  # a constant, so that having close neighbours counts by itself
}
# What sets the threshold.
CONTEXTS = {
    "threshold": (-0.11, -0.27, 0.13),
    "crowd": (0.15, 0.27, -0.11),  # log of the number of possible neighbours
    "mean_correlation": (0.39, -0.73, -0.91),
}
_OF_NEIGHBOURHOOD = SIMILARITIES | VOTES | CONTEXTS

DEFAULTS = {f"rating.{name}": value for name, value in (TERMS | PULLS).items()} | {
    f"rating.{neighbourhood}.{name}": values[k]
    for k, neighbourhood in enumerate(NEIGHBOURHOODS)
    for name, values in _OF_NEIGHBOURHOOD.items()
}
NAMES, UNTUNED = tuple(DEFAULTS), np.array(list(DEFAULTS.values()))

N_TERMS, N_SIMILARITIES, N_CONTEXTS = len(TERMS), len(SIMILARITIES), len(CONTEXTS)
FIRST_NEIGHBOURHOOD, NEIGHBOURHOOD_SIZE = N_TERMS + len(PULLS), len(_OF_NEIGHBOURHOOD)
# Places within a neighbourhood's genes.
FIRST_CONTEXT = N_SIMILARITIES + len(VOTES)
CONFIDENCE = FIRST_CONTEXT - 1
