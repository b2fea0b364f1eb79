"""What the ratings say about one user and one item: the neighbours on both sides, and their agreement.

The user's history is entered in an array by item. One pass over the lists of the item's raters then finds
every rating that they share with the user, and those give both sides' similarities:

    user side   the user and a rater, over the items that both rated
    item side   the item and one that the user rated, over the raters who rated both

A rater's shared ratings are kept, so further predictions for the same user do not scan that list again.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridcf.kernels.compile import Doubles, Floats, Indices, Longs, as_long, kernel, vector_kernel
from hybridcf.kernels.fast_math import single
from hybridcf.kernels.intrinsics import add_to_row, prefetch, prefetch_run
from hybridcf.models.asker import Subject
from hybridcf.state.fields.attributes import Tokens
from hybridcf.state.lists import Lists
from hybridcf.state.lookups import latest_runs
from hybridcf.state.state import State

# Only the latest ratings of a list are read. No list of MovieLens 100K, the papers' data, is this long.
MAX_LIST = 1000
_MAX_ROWS = 8192  # users whose comparisons are kept
_AHEAD = 3  # lists that are being fetched while one is read
_MAX_SHARED = 2 * MAX_LIST * MAX_LIST

_N_SLOTS, _N_ROWS, _N_SHARED = range(3)  # the places in `Overlaps.sizes`

# The columns of the sums over shared ratings. x is the deviation of the user (or target item), and y the neighbour's.
# The last two columns are described under `Overlaps`.
_N_COLUMNS = 8
N, XY, XX, YY, X, Y, CENTRE, DEVIATION = range(_N_COLUMNS)


class Centring(NamedTuple):
    """Turns ratings into deviations: (rating - mean - own bias - cross * the other party's bias) / unit.

    A bias is the mean distance of one's ratings from `mean`, with `damping` zeros mixed in.
    With no damping and no cross term, a deviation is the distance from one's own mean, as in Pearson's formula.
    """

    mean: float
    unit: float = 1.0
    damping: float = 0.0
    cross: float = 0.0


class Overlaps(NamedTuple):
    """One user's ratings (a slot each) and the users compared with them so far (a row each)."""

    sizes: Longs
    slot_of_item: Indices  # slot + 1, or 0
    row_of_user: Indices  # row + 1, or 0
    item_of_slot: Indices
    user_of_row: Indices
    first_shared: Indices  # by row, and one more
    shared_slot: NDArray[np.uint16]
    shared_deviation: Floats  # the row's rating, as a deviation on the item side
    item_sums: Floats  # by slot; CENTRE is the item's bias, DEVIATION the user's rating as a deviation of that item
    user_sums: Floats  # by row; CENTRE is the rater's bias, DEVIATION their rating of the target as their deviation
    rows: Indices  # of the users last compared, such as the target's raters


class Evidence(NamedTuple):
    """All that a kernel reads to find one subject's neighbours."""

    overlaps: Overlaps
    by_user: Lists
    by_item: Lists
    user_tokens: Tokens
    item_tokens: Tokens
    centring: Centring


class Target(NamedTuple):
    """The item whose rating is to be predicted."""

    n_ratings: int
    bias: float
    raters: Indices  # the latest, without the subject
    rated_at: Doubles


class OverlapCache:
    """Owns the `Overlaps` of one model, and keeps them while neither the subject nor the ratings change."""

    def __init__(self) -> None:
        self._overlaps: Overlaps | None = None  # They take 12 MB, which a model that is never asked should not.
        self._valid_for: tuple[object, ...] = ()

    def evidence(self, state: State, subject: Subject, centring: Centring) -> Evidence:
        ratings = state.ratings
        by_user, by_item = ratings.by_user.lists, ratings.by_item.lists
        asked_for = (ratings, ratings.version, subject.user, len(subject.items), centring)
        n_users, n_items = len(by_user.start), len(by_item.start)
        if (
            self._overlaps is None
            or n_users > len(self._overlaps.row_of_user)
            or n_items > len(self._overlaps.slot_of_item)
        ):
            self._overlaps, self._valid_for = _empty_overlaps(n_users, n_items), ()
        if subject.user < 0 or asked_for != self._valid_for:
            _enter_history(self._overlaps, by_item, subject.items[-MAX_LIST:], subject.values[-MAX_LIST:], centring)
            self._valid_for = asked_for
        user_tokens, item_tokens = state.users.attributes.tokens, state.items.attributes.tokens
        return Evidence(self._overlaps, by_user, by_item, user_tokens, item_tokens, centring)


def n_neighbours(state: State, users: Indices, items: Indices, max_raters: int) -> Longs:
    """For each pair of a stored user and a stored item, the most neighbours that its two sides can have."""
    rated, raters = state.ratings.by_user.lists.length[users], state.ratings.by_item.lists.length[items]
    return np.minimum(rated, MAX_LIST).astype(np.int64) + np.minimum(raters, max_raters)


def _empty_overlaps(n_users: int, n_items: int) -> Overlaps:
    return Overlaps(
        sizes=np.zeros(3, np.int64),
        slot_of_item=np.zeros(n_items, np.int32),
        row_of_user=np.zeros(n_users, np.int32),
        item_of_slot=np.zeros(MAX_LIST, np.int32),
        user_of_row=np.zeros(_MAX_ROWS, np.int32),
        first_shared=np.zeros(_MAX_ROWS + 1, np.int32),
        shared_slot=np.zeros(_MAX_SHARED + 1, np.uint16),
        shared_deviation=np.zeros(_MAX_SHARED + 1, np.float32),
        item_sums=np.zeros((MAX_LIST, _N_COLUMNS), np.float32),
        user_sums=np.zeros((_MAX_ROWS, _N_COLUMNS), np.float32),
        rows=np.zeros(MAX_LIST, np.int32),
    )


@kernel
def bias_of(total: float, count: int, centring: Centring) -> float:
    """The damped mean distance from the global mean, in units, of `count` ratings that sum to `total`."""
    return (total - count * centring.mean) / ((count + centring.damping) * centring.unit) if count else 0.0


@vector_kernel
def bias_of_ratings(values: Floats, centring: Centring) -> float:
    """The damped mean distance of these ratings from the global mean, in units."""
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    return bias_of(total, len(values), centring)


@kernel
def pearson(sums: Floats, neighbour: int) -> float:
    """Pearson's correlation with one neighbour, from their row of sums. Requires: the unit is the ratings' range.

    It is 0 with no overlap or no variance, and where it is only rounding.
    """
    if min(sums[neighbour, XX], sums[neighbour, YY]) < 1e-10:
        return 0.0
    found = sums[neighbour, XY] / np.sqrt(np.float64(sums[neighbour, XX]) * sums[neighbour, YY])
    return 0.0 if abs(found) < 1e-6 else min(1.0, max(-1.0, float(found)))


@kernel
def _latest_raters(by_item: Lists, item: int, subject: int, count: int) -> tuple[Indices, Floats, Doubles]:
    """The users, ratings and times of an item's latest ratings, less the subject's. An unknown item is -1."""
    stop = by_item.start[item] + by_item.length[item] if item >= 0 else 0
    size = min(count, by_item.length[item]) if item >= 0 else 0
    users, values, times, kept = np.empty(size, np.int32), np.empty(size, np.float32), np.empty(size), 0
    for place in range(np.uint64(stop - size), np.uint64(stop)):
        users[kept], values[kept], times[kept] = by_item.other[place], by_item.value[place], by_item.time[place]
        kept += users[kept] != subject
    return users[:kept], values[:kept], times[:kept]


@kernel
def _enter_history(overlaps: Overlaps, by_item: Lists, items: Indices, values: Floats, centring: Centring) -> None:
    """Start `overlaps` afresh, with a slot for each of these ratings and nobody compared."""
    _forget_rows(overlaps)
    for slot in range(overlaps.sizes[_N_SLOTS]):
        overlaps.slot_of_item[overlaps.item_of_slot[slot]] = 0
    overlaps.sizes[_N_SLOTS] = len(items)
    for slot, item in enumerate(items):
        overlaps.slot_of_item[item] = slot + 1
        overlaps.item_of_slot[slot] = item
        bias = bias_of(by_item.total[item], by_item.length[item], centring)
        overlaps.item_sums[slot, CENTRE] = bias
        overlaps.item_sums[slot, DEVIATION] = (values[slot] - centring.mean) / centring.unit - bias


@kernel
def _forget_rows(overlaps: Overlaps) -> None:
    """Drop every comparison with another user, and keep the slots."""
    for row in range(overlaps.sizes[_N_ROWS]):
        overlaps.row_of_user[overlaps.user_of_row[row]] = 0
    overlaps.sizes[_N_ROWS] = overlaps.sizes[_N_SHARED] = 0


@kernel
def compare_users(overlaps: Overlaps, by_user: Lists, users: Indices, own_bias: float, centring: Centring) -> None:
    """Find the shared ratings and `user_sums` of at most MAX_LIST users, and put their rows in `overlaps.rows`."""
    sizes, slot_of_item, row_of_user = overlaps.sizes, overlaps.slot_of_item, overlaps.row_of_user
    slots, deviations = overlaps.shared_slot, overlaps.shared_deviation
    items, sums = overlaps.item_sums, overlaps.user_sums
    if sizes[_N_ROWS] + len(users) > _MAX_ROWS or sizes[_N_SHARED] + len(users) * sizes[_N_SLOTS] > _MAX_SHARED:
        _forget_rows(overlaps)
    length, total, other, value = by_user.length, by_user.total, by_user.other, by_user.value
    firsts, stops = latest_runs(by_user, users, MAX_LIST)
    places = np.empty(MAX_LIST + 1, np.uint64)
    for k, user in enumerate(users):
        if k + _AHEAD < len(users) and not row_of_user[users[k + _AHEAD]]:
            ahead = as_long(firsts[k + _AHEAD]), as_long(stops[k + _AHEAD])
            prefetch(total, users[k + _AHEAD])
            prefetch_run(other, *ahead)
            prefetch_run(value, *ahead)
        if not row_of_user[user]:
            row, first, n_shared = sizes[_N_ROWS], np.uint64(sizes[_N_SHARED]), np.uint64(0)
            # Write every place and step over the shared ones only: a branch here would be mispredicted.
            for place in range(firsts[k], stops[k]):
                places[n_shared] = place
                n_shared += np.uint64(slot_of_item[np.uint32(other[place])] != 0)

            bias, end = bias_of(total[user], length[user], centring), first + n_shared
            per_unit, shift = 1 / centring.unit, centring.mean / centring.unit
            xy = xx = yy = sum_x = sum_y = 0.0
            for shared in range(n_shared):
                slot = np.uint32(slot_of_item[np.uint32(other[places[shared]])] - 1)
                item_bias, rating = items[slot, CENTRE], value[places[shared]] * per_unit - shift
                x = items[slot, DEVIATION] + (1 - centring.cross) * item_bias - own_bias
                y = rating - bias - centring.cross * item_bias
                slots[first + shared], deviations[first + shared] = slot, rating - item_bias - centring.cross * bias
                xy, xx, yy, sum_x, sum_y = xy + x * y, xx + x * x, yy + y * y, sum_x + x, sum_y + y
            sums[row, N], sums[row, XY], sums[row, XX], sums[row, YY] = end - first, xy, xx, yy
            sums[row, X], sums[row, Y], sums[row, CENTRE] = sum_x, sum_y, bias
            overlaps.user_of_row[row], row_of_user[user] = user, row + 1
            overlaps.first_shared[row + 1] = end
            sizes[_N_ROWS], sizes[_N_SHARED] = row + 1, end
        overlaps.rows[k] = row_of_user[user] - 1


@kernel
def compare_both_sides(evidence: Evidence, user: int, own_bias: float, item: int, max_raters: int) -> Target:
    """Compare the user with the item's latest raters, and the item with the user's items. An unknown item is -1.

    It fills both tables of sums in `evidence.overlaps`, and leaves the raters' rows in `rows`.
    """
    overlaps, by_item, centring = evidence.overlaps, evidence.by_item, evidence.centring
    raters, values, rated_at = _latest_raters(by_item, item, user, max_raters)
    n_ratings = by_item.length[item] if item >= 0 else 0
    target_bias = bias_of(by_item.total[item], n_ratings, centring) if n_ratings else 0.0
    compare_users(overlaps, evidence.by_user, raters, own_bias, centring)
    slots, deviations, sums = overlaps.shared_slot, overlaps.shared_deviation, overlaps.item_sums
    for slot in range(overlaps.sizes[_N_SLOTS]):
        for column in range(CENTRE):
            sums[slot, column] = 0
    for k in range(len(raters)):
        row = overlaps.rows[k]
        rating, bias = (values[k] - centring.mean) / centring.unit, overlaps.user_sums[row, CENTRE]
        overlaps.user_sums[row, DEVIATION] = rating - bias - centring.cross * target_bias
        x = single(rating - target_bias - centring.cross * bias)
        # Each of the columns N, XY, XX, YY, X and Y grows by a + b * y + c * y * y, all in one step.
        a = (1, 0, x * x, 0, x, 0, 0, 0)
        b = (0, x, 0, 0, 0, 1, 0, 0)
        c = (0, 0, 0, 1, 0, 0, 0, 0)
        for shared in range(np.uint64(overlaps.first_shared[row]), np.uint64(overlaps.first_shared[row + 1])):
            y = deviations[shared]
            add_to_row(sums, slots[shared], N, ((1, a), (y, b), (y * y, c)))
    return Target(n_ratings, target_bias, raters, rated_at)
