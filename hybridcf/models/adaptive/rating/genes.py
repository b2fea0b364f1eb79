"""The rating head's genes: their names, untuned values and descriptions, and their places in a chromosome.

The untuned values are one fit to the training parts of four public data sets.
"""

import numpy as np

from hybridcf.models.adaptive.places import numbered
from hybridcf.models.shared.cases import ITEM_SIDE, USER_SIDE

# What is known of the whole case.
TERMS = {
    "offset": (0.00, "A constant that is added to every rating."),
    "user_bias": (1.00, "How far above the mean the user rates."),
    "item_bias": (1.01, "How far above the mean the item is rated."),
    "user_residual": (-0.24, "What the biases leave unexplained of the user's ratings, on average."),
    "item_residual": (-0.25, "What the biases leave unexplained of the item's ratings, on average."),
    "rated_items_bias": (-1.13, "How well others rate the items that the user chose."),
    "raters_bias": (-0.55, "How generous the item's raters are."),
    "user_activity": (-0.29, "How many ratings the user has given."),
    "item_popularity": (-0.07, "How many ratings the item has had."),
}
# Each pull, and each neighbourhood, also names the side whose neighbours it reads.
PULLS = {
    "user_habits": (0.35, "The pull toward ratings that the user often gives.", ITEM_SIDE),
    "item_habits": (0.11, "The pull toward ratings that the item often gets.", USER_SIDE),
}
NEIGHBOURHOODS = {
    "items": ("Among the user's items", ITEM_SIDE),
    "users": ("Among the item's raters", USER_SIDE),
    "sitting": ("In a second look at the user's items, for the mood of one session", ITEM_SIDE),
}

# The genes below have a value for each neighbourhood. These make a neighbour similar.
SIMILARITIES = {
    "correlation": ((1.12, 0.37, -0.16), "the weight of a neighbour whose ratings rise and fall alike"),
    "overlap": ((0.91, 0.32, 0.19), "the weight of a neighbour with many ratings in common"),
    "popularity": ((-0.32, -0.07, -0.16), "the weight of a neighbour with many ratings"),
    "attributes": ((0.18, 0.14, -0.54), "the weight of a neighbour with similar attributes"),
    "same_sitting": ((0.02, 0.17, 0.14), "the weight of a rating from the last few minutes"),
    "recency": ((0.16, 0.68, 0.49), "the weight of a recent rating"),
    "disagreement": ((-0.11, -0.09, -0.04), "the weight of a neighbour whose shared ratings differ widely"),
    "popularity_gap": ((-0.11, -0.04, -0.09), "the weight of a neighbour with far more or far fewer ratings"),
}
# These make up what a neighbour says.
VOTES = {
    "residual": ((1.48, 1.35, 0.86), "how much a neighbour's rating counts, less the biases"),
    "own_offset": ((0.83, 0.42, 0.06), "the correction for unusually high own ratings among those in common"),
    "neighbour_offset": ((-0.57, -1.58, -0.08), "the correction for a neighbour's unusually high ratings in common"),
    "confidence": ((0.16, 0.25, 0.04), "what having close neighbours adds by itself"),
}
# These set the threshold.
CONTEXTS = {
    "threshold": ((-0.04, -0.27, -0.01), "how similar a neighbour must be to count"),
    "crowd": ((0.08, 0.29, 0.13), "how far the threshold rises with the number of neighbours"),
    "mean_correlation": ((0.03, -0.70, -0.27), "how far the threshold rises with the neighbours' mean correlation"),
}
_OF_NEIGHBOURHOOD = SIMILARITIES | VOTES | CONTEXTS

_GENES = {f"rating.{name}": (value, description) for name, (value, description, *_) in (TERMS | PULLS).items()} | {
    f"rating.{neighbourhood}.{name}": (values[k], f"{where}: {description}.")
    for k, (neighbourhood, (where, _)) in enumerate(NEIGHBOURHOODS.items())
    for name, (values, description) in _OF_NEIGHBOURHOOD.items()
}
DEFAULTS = {name: value for name, (value, _) in _GENES.items()}
DESCRIPTIONS = {name: description for name, (_, description) in _GENES.items()}
NAMES = tuple(DEFAULTS)
UNTUNED = np.array(list(DEFAULTS.values()))


TERM = numbered(TERMS)
CONTEXT = numbered(CONTEXTS)
# A neighbour has a feature for each similarity and vote gene, and then its rating. The gene `confidence` needs none.
FEATURE = numbered([*SIMILARITIES, *(name for name in VOTES if name != "confidence"), "rating"])

# A chromosome holds the terms, the pulls, and then the genes of one neighbourhood after another.
N_TERMS = len(TERMS)
SIDE_OF_PULL = tuple(side for _, _, side in PULLS.values())
SIDE_OF_NEIGHBOURHOOD = tuple(side for _, side in NEIGHBOURHOODS.values())
FIRST_NEIGHBOURHOOD = N_TERMS + len(PULLS)
NEIGHBOURHOOD_SIZE = len(_OF_NEIGHBOURHOOD)
# These are places within a neighbourhood's genes.
N_SIMILARITIES = len(SIMILARITIES)
CONFIDENCE = list(_OF_NEIGHBOURHOOD).index("confidence")
FIRST_CONTEXT = N_SIMILARITIES + len(VOTES)
