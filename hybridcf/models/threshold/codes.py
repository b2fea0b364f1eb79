"""The paper's attribute codes, and the similarity 1 / (1 + their Euclidean distance): equations 2, 3, 6 and 7."""

import numpy as np

from hybridcf.kernel import Doubles, Floats, Indices, kernel
from hybridcf.models.traits import AGE, GENDER, GENRE, NameSummary, first_number
from hybridcf.state.attributes import Description, Tokens

# Columns of a table of codes, which has a row for each attribute name.
_FLAG = 0  # what a value adds to the squared distance if only one of the two has it; 0 leaves the name out
_SPAN = 1  # what differences of numbers are divided by
_IN_AGE_BANDS = 0.0  # a span that stands for the paper's four bands


def user_codes(summary: NameSummary) -> Doubles:
    """The age band and the gender, or all attributes if the data has neither."""
    codes = _codes(summary, summary.named(AGE + GENDER))
    # Two one-hot flags differ between a man and a woman, and the paper's single code differs by 1.
    codes[summary.named(GENDER), _FLAG] = 0.5
    codes[summary.named(AGE), _SPAN] = _IN_AGE_BANDS
    return codes


def item_codes(summary: NameSummary) -> Doubles:
    """The genre flags, or all attributes if the data has no genres."""
    return _codes(summary, summary.named(GENRE), flags_only=True)


def _codes(summary: NameSummary, chosen: list[int], flags_only: bool = False) -> Doubles:
    codes = np.column_stack((np.full(len(summary.names), 0.0 if chosen else 1.0), summary.span))
    codes[chosen, _FLAG] = 1.0
    if flags_only:
        codes[chosen, _SPAN] = np.nan  # a genre is a flag even if it is sent as a number
    return codes


@kernel
def _age_band(age: float) -> int:
    return 1 + (age >= 17) + (age >= 40) + (age >= 60)


@kernel
def _squared_gap(first: float, second: float, span: float) -> float:
    if span == _IN_AGE_BANDS:
        return float((_age_band(first) - _age_band(second)) ** 2)
    return min(((first - second) / span) ** 2, 1.0)


@kernel
def code_similarities(own: Description, others: Indices, tokens: Tokens, codes: Doubles, similarities: Floats) -> None:
    """Write the similarity of `own` to each of `others`. It is 0 if either has no coded attribute."""
    own_tokens, _, own_names, own_numbers = own
    own_flags, stamps = 0.0, tokens.stamps
    for k, name in enumerate(own_names):
        own_flags += codes[name, _FLAG]
        if own_tokens[k] >= 0:
            stamps[own_tokens[k]] = 1
    start, length, held = tokens.of_entity.start, tokens.of_entity.length, tokens.of_entity.other
    names, numbers = tokens.name, tokens.number
    for k, other in enumerate(others):
        flags, squared, measured = 0.0, own_flags, -1
        for place in range(np.uint64(start[other]), np.uint64(start[other] + length[other])):
            token = np.uint32(held[place])
            name = names[token]
            flag = codes[np.uint32(name), _FLAG]
            flags += flag
            is_measure = flag > 0 and name != measured and not np.isnan(numbers[token] + codes[name, _SPAN])
            mine = first_number(own_names, own_numbers, name) if is_measure else np.nan
            if np.isnan(mine):
                squared += flag * (1 - 2 * stamps[token])
            else:
                squared += _squared_gap(mine, numbers[token], codes[name, _SPAN]) - flag
                measured = name
        similarities[k] = 1 / (1 + np.sqrt(max(squared, 0.0))) if flags and own_flags else 0
    for token in own_tokens:
        if token >= 0:
            stamps[token] = 0
