"""Preference profiles: for each item attribute, the value that a user has rated most often."""

from collections import Counter

import numpy as np

from hybridcf.kernels.compile import Bools, Indices, kernel
from hybridcf.kernels.intrinsics import prefetch
from hybridcf.messages.values import Attributes, Scalar
from hybridcf.state.fields.attributes import AttributeIndex, Tokens, distinct_values, is_long_text

MAX_PREFERRED = 64  # names in one profile


def preferred_values(rated: Indices, attributes: AttributeIndex) -> dict[str, Scalar]:
    """What a profile shows of the `rated` items, by name. Long text is not counted.

    Of more than `MAX_PREFERRED` names, it keeps those whose value was rated most often.
    """
    by_name = np.empty(len(attributes.names), np.int32)
    _find_preferred(rated, attributes.tokens, attributes.is_long_text, by_name)
    token_of = {attributes.names[name]: by_name.item(name) for name in (by_name >= 0).nonzero()[0].tolist()}
    names = sorted(token_of)
    if len(names) > MAX_PREFERRED:
        counts = Counter(attributes.tokens_of(rated).tolist())
        names = sorted(sorted(names, key=lambda name: -counts[token_of[name]])[:MAX_PREFERRED])
    return {name: attributes.values[token_of[name]] for name in names}


def shown_in_profiles(attributes: Attributes) -> dict[str, list[tuple[bool, Scalar]]]:
    """The part of an item's attributes that its raters' profiles depend on."""
    short = {
        name: [(isinstance(value, bool), value) for value in values if not is_long_text(value)]
        for name, values in distinct_values(attributes)
    }
    return {name: values for name, values in short.items() if values}


@kernel
def find_preferred(rated: Indices, tokens: Tokens, preferred: Indices) -> None:
    """Write into `preferred`, for each attribute name, the token that most of the `rated` items hold, or -1.

    `rated` is oldest first. The latest item wins a tie, and within an item the value listed first.
    """
    _find_preferred(rated, tokens, np.empty(0, np.bool_), preferred)


@kernel
def _find_preferred(rated: Indices, tokens: Tokens, left_out: Bools, preferred: Indices) -> None:
    """Do as `find_preferred` does, without the tokens that are flagged in `left_out`, which may be empty."""
    start, length, other = tokens.of_entity.start, tokens.of_entity.length, tokens.of_entity.other
    counts = tokens.scratch
    preferred[:] = -1
    for item in rated:
        prefetch(other, start[item])
    most = np.zeros(len(preferred), np.float32)  # by name: the count of its preferred token
    for item in rated:
        for place in range(start[item] + length[item] - 1, start[item] - 1, -1):
            token = np.uint32(other[np.uint64(place)])
            if len(left_out) and left_out[token]:
                continue
            name, count = np.uint32(tokens.name[token]), counts[token] + np.float32(1)
            counts[token] = count
            preferred[name] = other[np.uint64(place)] if count >= most[name] else preferred[name]
            most[name] = max(most[name], count)
    for item in rated:
        for place in range(np.uint64(start[item]), np.uint64(start[item] + length[item])):
            counts[np.uint32(other[place])] = 0
