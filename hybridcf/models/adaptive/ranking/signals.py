"""The registry of ranking signals. The genes, the rows of a sheet and the columns of the tally all follow from it."""

from enum import Enum
from typing import NamedTuple

from hybridcf.kernels.intrinsics import CACHE_LINE
from hybridcf.models.adaptive.places import numbered


class Transform(Enum):
    """What is done to a signal before it is weighed."""

    NONE = "x"
    LOG = "sign(x) * log(1 + |x|)"
    SHARE = "LOG of 1,500 times the item's share of the evidence in the tally's column of the same name"


class Signal(NamedTuple):
    name: str
    source: str  # a module in `sources`
    transform: Transform
    default: float  # the untuned weight
    description: str
    # With 1 or -1, tuning may not turn the weight round, so that a dislike always counts for less than a like.
    sign: int = 0
    keeps: float = 0.0  # With a sign, tuning leaves it at least this share of its default.
    # Further columns of the tally that the source fills for this signal.
    columns: tuple[str, ...] = ()
    # Whether it is zero for every item but the asker's own, and so has no gene for lists that leave those out.
    of_seen: bool = False
    # What it adds to the weight, until that has been tuned, where the goal is a cart or a purchase.
    for_buying: float = 0.0


NONE, LOG, SHARE = Transform.NONE, Transform.LOG, Transform.SHARE


def _own(name: str, default: float, description: str, for_buying: float = 0.0) -> Signal:
    return Signal(name, "own", NONE, default, description, of_seen=True, for_buying=for_buying)


# fmt: off
SIGNALS = (
    Signal("path_next", "paths", SHARE, 0.6, "People on the same path went on to it", columns=("path_taste",)),
    Signal("path_around", "paths", SHARE, 0.0, "People on the same path had it around that time"),
    Signal("rated_after", "sequences", SHARE, 0.2, "Others chose it soon after the user's latest items"),
    Signal("rated_before", "sequences", SHARE, 0.0, "Others chose it just before the user's latest items"),
    Signal("near_last", "sequences", LOG, 0.0, "Others chose it soon after the user's very last item"),
    Signal("near_in_session", "sequences", SHARE, 0.0, "It goes with the items of the present visit"),
    Signal("near_liked", "sequences", SHARE, 0.1, "It goes with items that the user liked", sign=1),
    Signal("corated", "corated", SHARE, 0.1, "The same people chose it and the user's items",
           columns=("corated_agreement", "corated_taste")),
    Signal("peers_active", "peers", SHARE, 0.2, "Similar users chose it lately", columns=("peers", "peers_opinion")),
    Signal("peers_taste", "opinions", LOG, 0.2, "What users who agree with this one thought of it", sign=1),
    Signal("segment", "segment", SHARE, 0.9, "What people with similar attributes thought of it"),
    Signal("trending_burst", "trends", LOG, 0.0, "It is among the latest 32 events"),
    Signal("trending_now", "trends", LOG, 0.3, "It is often among the latest 256 events"),
    Signal("trending_liked", "trends", LOG, 0.2, "It is often liked in the latest 2,048 events"),
    Signal("trending_long", "trends", LOG, 0.1, "It is often among the latest 16,384 events"),
    Signal("just_chosen", "trends", LOG, 0.0, "Someone has only just chosen it"),
    Signal("attributes_recent", "content", LOG, 0.7, "Its attributes are like those of the user's last six items"),
    Signal("attributes_taste", "content", LOG, 0.8, "What the user thought of items with similar attributes", sign=1),
    Signal("words", "text", LOG, 1.5, "Its title or description is like those of the user's latest items", sign=1),
    Signal("embedding", "text", LOG, 1.5, "Its embedding is like those of the user's latest items", sign=1),
    Signal("popularity", "standing", LOG, -0.1, "Many people have chosen it"),
    Signal("pace", "trends", LOG, 0.3, "Its latest events came in quick succession"),
    Signal("age", "standing", LOG, 0.0, "The time since people first chose it"),
    Signal("vintage_gap", "standing", LOG, 0.0, "It appeared long before or after the user's last item"),
    Signal("disliked_source", "opinions", NONE, -2.5, "It goes with items that the user disliked", sign=-1),
    Signal("profile", "content", NONE, 0.1, "It has the user's preferred attribute values"),
    Signal("new_item_match", "content", NONE, 2.0, "It is new, and like items that the user liked",
           columns=("head_start",)),
    Signal("new_text_match", "text", NONE, 1.5, "It is new, and its text is like that of the user's latest items",
           sign=1),
    Signal("quality", "standing", NONE, 1.0, "How well people think of it"),
    Signal("agreement", "opinions", NONE, 0.3, "Whether people rate it as they do the user's liked items", sign=1),
    Signal("popularity_squared", "standing", NONE, 0.0, "It is among the very most popular"),
    Signal("age_habit", "standing", NONE, 0.0, "Its time on the site, weighed by that of the user's latest items"),
    Signal("popularity_gap", "standing", NONE, 0.0, "It is more, or less, popular than the user's latest items"),
    Signal("quality_gap", "standing", NONE, 0.0, "It is rated unlike the user's latest items"),
    Signal("unvouched", "trends", NONE, -4.0, "Only a few new accounts have chosen it lately", sign=-1, keeps=1.0),
    Signal("basket", "baskets", SHARE, 0.2, "People buy it together with what the user has bought or has in the cart"),
    Signal("learnt_next", "vectors", NONE, 0.0, "How often it comes next after a history like the user's"),
    Signal("learnt_later", "vectors", NONE, 0.0, "How well it suits the taste that the user's history shows"),
    Signal("latent", "vectors", NONE, 0.0, "How often people with a history like the user's choose it"),
    Signal("appeal", "vectors", LOG, 0.0, "It is a favourite of people who like what the user has liked over time"),
    Signal("shown", "fatigue", NONE, 0.0, "The user has been shown it"),
    Signal("shown_lately", "fatigue", NONE, 0.0, "The user has just been shown it"),
    Signal("ignored", "fatigue", NONE, -2.0, "The user has skipped it, or often passed it over", sign=-1, keeps=0.3),
    _own("own_item", 4.0, "The user has had it before"),
    _own("own_interest", 0.7, "The user has shown strong interest in it of late"),
    _own("own_last", 0.0, "It is the user's very last item"),
    _own("own_steps_back", -0.5, "The user has done much else since they had it"),
    _own("own_just_now", 0.0, "The user has had it within the last minutes"),
    _own("own_this_visit", 0.0, "The user has had it in this visit"),
    _own("own_today", 0.5, "The user has had it within the last day"),
    _own("own_visits", 0.5, "The user has had it in many visits"),
    _own("own_habit", 1.0, "The user often comes back to the same items"),
    _own("own_corated", -0.2, "It is the user's own, and goes with their other items"),
    _own("own_range", -1.0, "It is one of very many items that the user has had"),
    _own("own_focus", 0.5, "The user has had it in short visits, or in small baskets"),
    _own("own_browsed", 0.0, "The user has looked at it"),
    _own("own_carted", 0.0, "The user has had it in their cart"),
    _own("own_bought", -1.0, "The user has bought it"),
    _own("own_just_bought", -2.0, "The user has just bought it"),
    _own("open_cart", 1.0, "It is in the user's cart", for_buying=2.0),
    _own("fresh_cart", 0.5, "The user has just put it in their cart", for_buying=0.5),
    _own("rebought", 2.0, "The user has bought it, and people buy it again"),
    _own("due", 1.0, "It is about the usual time to buy it again"),
)
# fmt: on

SOURCES = tuple(dict.fromkeys(signal.source for signal in SIGNALS))
N_SIGNALS = len(SIGNALS)


def _columns_of(signal: Signal) -> tuple[str, ...]:
    return (signal.name, *signal.columns) if signal.transform is SHARE else signal.columns


# The signals that count as evidence for `fill`, where they are positive.
PERSONAL = (
    *(signal.name for signal in SIGNALS if signal.transform is SHARE),
    "attributes_taste",
    "new_text_match",
    "own_item",
)
# A signal's row on a sheet, as `ROW.path_next`.
ROW = numbered(signal.name for signal in SIGNALS)
# A column of the tally, as `COLUMN.path_taste`. Those of one source are adjacent, so one SIMD step can add to them.
COLUMN = numbered(
    name for source in SOURCES for signal in SIGNALS if signal.source == source for name in _columns_of(signal)
)
_COLUMNS_A_LINE = CACHE_LINE // 4
N_COLUMNS = len(COLUMN) + -len(COLUMN) % _COLUMNS_A_LINE
