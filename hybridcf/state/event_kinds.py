"""The one-byte code that each kind of event has in the state, and what kernels need to know of it."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Floats, Kinds
from hybridcf.messages.event_names import BUILT_IN, BuiltIn, EventName

N_KINDS = 256
FIRST_DECLARED = 64  # The codes below this are kept for built-in events.
RATING = 0
CART, PURCHASE, SKIP = (BUILT_IN[name].code for name in ("cart", "purchase", "skip"))
REMOVE_FROM_CART, IMPRESSION = (BUILT_IN[name].code for name in ("remove_from_cart", "impression"))


class KindTable(NamedTuple):
    """Each field is by code."""

    like: Kinds  # the code of the built-in event that it behaves as
    value: Floats  # what stands for it in the timeline, on the rating scale
    taste: Floats
    takes_back: Bools
    is_against: Bools
    in_basket: Bools
    is_verdict: Bools  # A rating, a dislike or a hide outweighs any later view, and stays however old it is.


class EventKinds:
    """A declared event gets its code when it first arrives, and from then on stays like the same built-in one."""

    def __init__(self, rating_range: tuple[float, float]) -> None:
        self._rating_range = rating_range
        self.declared: list[EventName] = []
        self.codes: dict[str, int] = {}
        self.table = KindTable(*(np.zeros(N_KINDS, kind) for kind in ("u1", "f4", "f4", "?", "?", "?", "?")))
        self.table.is_verdict[RATING] = True
        self.names = [EventName("view", "view")] * N_KINDS
        for code in range(RATING + 1, N_KINDS):
            self._describe(code, self.names[code])
        for name, built_in in BUILT_IN.items():
            self.codes[name] = built_in.code
            self._describe(built_in.code, EventName(name, name))

    def built_in(self, code: int) -> BuiltIn:
        return BUILT_IN[self.names[code].like]

    def code_of(self, event: EventName) -> int:
        """The event's code or, if none has arrived yet, that of the built-in one that it is like."""
        return self.codes.get(event.name) or self.codes[event.like]

    def add(self, event: EventName) -> int:
        """The code of an event that has arrived. Once the codes have run out, it is stored as its built-in one."""
        if event.name not in self.codes and (code := FIRST_DECLARED + len(self.declared)) < N_KINDS:
            self.declared.append(event)
            self.codes[event.name] = code
            self._describe(code, event)
        return self.code_of(event)

    def reserve(self, highest_code: int) -> None:
        """Keep stored codes from later events, should the list of declared ones have been lost. They count as views."""
        for code in range(FIRST_DECLARED + len(self.declared), highest_code + 1):
            self.add(EventName(f"lost name {code}", "view"))

    def _describe(self, code: int, event: EventName) -> None:
        built_in, (low, high) = BUILT_IN[event.like], self._rating_range
        self.names[code] = event
        self.table.like[code] = built_in.code
        self.table.value[code] = low + built_in.level * (high - low)
        self.table.taste[code] = built_in.taste
        self.table.takes_back[code] = built_in.meaning == "takes_back"
        self.table.is_against[code] = built_in.meaning == "against"
        self.table.in_basket[code] = built_in.code in (CART, PURCHASE)
        self.table.is_verdict[code] = event.like in ("hide", "dislike")
