"""What each bit trick and intrinsic gains: its kernel as it is, beside the same kernel compiled with the plain version.

python -m benchmarks.tricks [DATA ...] [--generated N_RATINGS]
"""

import operator
import statistics
import time
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.dispatcher import Dispatcher

from benchmarks import ranking_tricks as ranking
from benchmarks.measuring import data_argument
from benchmarks.ranking_tricks import N_INPUTS, Arguments
from hybridcf.changes import EntityBatch
from hybridcf.engine import Engine
from hybridcf.files import Dataset
from hybridcf.kernels.compile import with_fixed_types
from hybridcf.messages.events import Registration
from hybridcf.models.adaptive.ranking.gathering import gather
from hybridcf.models.asker import Subject, subject_of
from hybridcf.models.preference.features import SERVED_SET
from hybridcf.models.preference.pool import Pools
from hybridcf.models.preference.prediction import NEARER_HALF, influences_of
from hybridcf.models.shared.attribute_summary import summarise
from hybridcf.models.shared.co_ratings import MAX_LIST, Centring, OverlapCache, compare_both_sides
from hybridcf.models.threshold.codes import coded, user_codes
from hybridcf.similarity.builders import RowSums, SideView, overlap_row
from hybridcf.similarity.rows import SIZES
from hybridcf.similarity.table import NeighbourRow
from hybridcf.state.lookups import places_of
from hybridcf.state.state import State
from hybridcf.state.trend import _recount
from worker.cli.display import table

N_ROUNDS = 30

Inputs = Callable[[State, np.random.Generator], Arguments]


class Trick(NamedTuple):
    name: str
    kernel: Any
    plain: dict[str, Any]  # what stands in for each global of this name, in the kernel and in all that it calls
    inputs: Inputs
    plain_inputs: Inputs | None = None  # for a trick that is in the arguments' types


@numba.njit
def no_prefetch(*_: Any) -> None:
    pass


@numba.njit
def step_with_a_branch(step: int, time: float, moment: float) -> int:
    return step if time < moment else 0


@numba.njit
def search_one_by_one(time: Any, places: Any, sizes: Any, moments: Any) -> None:
    for k in range(len(places)):
        places[k] += np.searchsorted(time[places[k] : places[k] + sizes[k]], moments[k])


@numba.njit
def kth_by_partition(values: Any, k: int) -> float:
    return float(np.partition(values, k - 1)[k - 1])


@numba.njit
def every_place(scores: Any, k: int) -> Any:
    return np.arange(len(scores), dtype=np.int32)


def subjects(state: State, rng: np.random.Generator) -> Iterator[Subject]:
    for user in rng.choice(np.flatnonzero(state.n_ratings_of("user")), N_INPUTS).tolist():
        yield subject_of(state, user)


def rated_items(state: State, rng: np.random.Generator) -> list[np.int32]:
    """Items drawn as often as they are rated."""
    return [rng.choice(subject.items) for subject in subjects(state, rng)]


def predictions(state: State, rng: np.random.Generator) -> Arguments:
    cache, centring = OverlapCache(), Centring(state.mean_rating)
    for subject, item in zip(subjects(state, rng), rated_items(state, rng), strict=True):
        yield cache.evidence(state, subject, centring), subject.user, 0.0, item, MAX_LIST


def raters(state: State, rng: np.random.Generator) -> Arguments:
    attributes = state.users.attributes
    codes = user_codes(summarise(attributes))
    for item in rated_items(state, rng):
        yield state.ratings.by_item.row(item).others[-MAX_LIST:], attributes.tokens, codes


def timelines(state: State, rng: np.random.Generator) -> Arguments:
    latest = slice(-SIZES["item"].sequence_sources, None)
    for item in rated_items(state, rng):
        users, _, times = (column[latest] for column in state.ratings.by_item.row(item))
        yield state.ratings.by_user.lists, users, np.full(len(users), item, np.int32), times


def pools(state: State, rng: np.random.Generator) -> Arguments:
    of_users = Pools(state, SERVED_SET)
    for subject in subjects(state, rng):
        yield of_users.of(subject), rng.dirichlet(np.ones(len(of_users.names)), 1), NEARER_HALF


def user_rows(state: State, rng: np.random.Generator) -> Arguments:
    sizes, size = SIZES["user"], max(len(state.users), len(state.items)) + 1
    working = RowSums(np.zeros((size, 4), np.float32), *np.zeros((3, size), np.int32))
    view = SideView(state.ratings.by_user.lists, state.ratings.by_item.lists, state.users.rank, working, False)
    row = NeighbourRow(np.empty(sizes.overlap_width, np.int32), np.empty((sizes.overlap_width, 2), np.float32))
    latest = slice(-sizes.overlap_sources, None)
    for subject in subjects(state, rng):
        yield np.int32(subject.user), subject.items[latest], subject.values[latest], sizes.reach, view, row


NO_PREFETCH = {"prefetch": no_prefetch, "prefetch_run": no_prefetch}
GATHER = gather.__wrapped__
TRICKS = [
    Trick("Prefetching", compare_both_sides, NO_PREFETCH, predictions),
    Trick("Prefetching", coded, NO_PREFETCH, raters),
    Trick("Prefetching", places_of, NO_PREFETCH, timelines),
    Trick("A search step with no branch", places_of, {"_step_if_before": step_with_a_branch}, timelines),
    Trick("Searches that step together", places_of, {"firsts_at": search_one_by_one}, timelines),
    Trick("The kth smallest, bit by bit", influences_of, {"kth_smallest": kth_by_partition}, pools),
    Trick("The best k, by a histogram of bits", overlap_row, {"roughly_best": every_place}, user_rows),
    Trick("Adding four columns in one step", GATHER, {"add_to_row": ranking.add_lane_by_lane}, ranking.lists),
    Trick("Prefetching similarity rows", GATHER, {"prefetch_row": no_prefetch}, ranking.lists),
    Trick("All prefetching", GATHER, NO_PREFETCH, ranking.lists),
    Trick("Reading 64 flags at once", GATHER, {"take_flagged": ranking.take_one_by_one}, ranking.lists),
    Trick("A logarithm by its series", GATHER, {"signed_log1p": ranking.library_log1p}, ranking.lists),
    Trick("Tuples by reference", GATHER, {"by_reference": ranking.by_value}, ranking.lists),
    Trick("Arrays whose uses are not counted", GATHER, {}, ranking.lists, ranking.lists_with_counting),
    Trick("Comparing in blocks", _recount, {"_shared_length": ranking.shared_one_by_one}, ranking.trend_steps),
]


def with_plain(kernel: Any, plain: dict[str, Any]) -> Any:
    """The kernel compiled afresh with these stand-ins, or the kernel itself if it uses none of them."""
    function = kernel.py_func
    used = {name: function.__globals__[name] for name in function.__code__.co_names if name in function.__globals__}
    swapped = {name: with_plain(each, plain) for name, each in used.items() if isinstance(each, Dispatcher)}
    swapped |= {name: plain[name] for name in used.keys() & plain.keys()}
    # The kernel that joins the sources' steps holds them in its closure.
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    joined = [with_plain(each, plain) if isinstance(each, Dispatcher) else each for each in enclosed]
    if all(swapped[name] is used[name] for name in swapped) and all(map(operator.is_, joined, enclosed)):
        return kernel
    closure = tuple(map(types.CellType, joined))
    twin = types.FunctionType(function.__code__, function.__globals__ | swapped, closure=closure)
    return numba.jit(**kernel.targetoptions)(twin)


def cpu_seconds(call: Callable[..., Any], inputs: Arguments) -> float:
    """For one call, on average. Making its arguments is not counted."""
    total = 0.0
    for arguments in inputs:
        started = time.thread_time()
        call(*arguments)
        total += time.thread_time() - started
    return total / N_INPUTS


def compared(trick: Trick, state: State) -> list[str]:
    """The two versions take turns, so that both meet the same load. Each round has other inputs."""
    plain = with_plain(trick.kernel, trick.plain)
    assert plain is not trick.kernel or trick.plain_inputs, f"{plain.__name__} uses none of {list(trick.plain)}"
    inputs_of = {
        with_fixed_types(trick.kernel): trick.inputs,
        with_fixed_types(plain): trick.plain_inputs or trick.inputs,
    }
    versions = list(inputs_of)
    rounds = []
    for seed in range(N_ROUNDS + 1):
        in_turn = versions[::-1] if seed % 2 else versions
        seconds = {call: cpu_seconds(call, inputs_of[call](state, np.random.default_rng(seed))) for call in in_turn}
        rounds.append([seconds[call] for call in versions])
    with_trick, without = np.transpose(rounds[1:])  # The first round compiles.
    saved = statistics.median(1 - with_trick / without)
    return [trick.name, trick.kernel.__name__, f"{1e6 * statistics.median(without):.0f} µs", f"{saved:.0%}"]


def state_with(data: Dataset) -> State:
    state = Engine(data.rating_range).state
    EntityBatch("user", [Registration(user, 0, attributes) for user, attributes in data.users.items()]).apply_to(state)
    state.rate(list(data.user_ids), list(data.item_ids), data.ratings, data.times)
    return state


def main(arguments: list[str] | None = None) -> None:
    state = state_with(data_argument(__doc__, arguments))
    print(table([["Trick", "Kernel", "Plain", "Time saved"], *(compared(each, state) for each in TRICKS)]))


if __name__ == "__main__":
    main()
