"""Which user each visitor's events belong to. The answer depends on the merges' times, never on their arrival."""

import math
from bisect import insort
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise, takewhile
from typing import NamedTuple

import numpy as np

from hybridcf.messages.events import Merge
from hybridcf.state.interactions import Interactions
from hybridcf.state.registry import Registry

NOBODY = -1  # the user of a link whose real user has been erased
MAX_CHAIN = 32  # Merges are followed through this many ids.
MAX_VISITORS = 1000  # of one user. Each costs time at every event, and a tag may send "guest" for everybody.
_SPARE_LINKS = 256  # Beyond this many links of one visitor, those that only repeat the one before are dropped.


class Link(NamedTuple):
    """From this time on, a visitor's events are that user's. A link to the visitor themself ends the one before."""

    time: float
    user: int


class Share(NamedTuple):
    """The events that came under the id of `sender`, from `start` and before `stop`, belong to `owner`."""

    owner: int
    sender: int
    start: float
    stop: float


class Moved(NamedTuple):
    senders: list[int]  # the ids whose events may have changed hands
    owners: set[int]  # those who gained or lost some


def nobodys_until(visitor: int, links: list[Link]) -> float:
    """The time up to which these links give the visitor to erased users alone, and after which they are their own."""
    first = takewhile(lambda link: link.user in (NOBODY, visitor), links)
    ends = [end.time for link, end in pairwise(first) if (link.user, end.user) == (NOBODY, visitor)]
    return math.nextafter(ends[-1], -math.inf) if ends else -math.inf


class Merges:
    """A visitor's first link also takes their past. A circle of links is opened at its latest one."""

    def __init__(self, users: Registry) -> None:
        self.links: dict[int, list[Link]] = {}  # by visitor, oldest first
        self._users = users
        self._visitors: dict[int, set[int]] = {}  # by user: whose links point at them
        self._sent: dict[int, list[Share]] = {}  # by visitor
        self._owned: dict[int, dict[int, list[Share]]] = {}  # by owner, and then by visitor

    def involves(self, user: int) -> bool:
        return user in self.links or user in self._visitors

    def owner_of(self, sender: int, time: float = math.inf) -> int:
        """Whose an event of this time is. By default, whose the next one will be."""
        return next((share.owner for share in reversed(self._sent.get(sender, ())) if share.start <= time), sender)

    def owner_by_id(self, user_id: str) -> int:
        """The user whom this id now stands for, or -1."""
        user = self._users.index.get(user_id, -1)
        return self.owner_of(user) if user in self.links else user

    def has_room(self, user_id: str, visitor_id: str) -> bool:
        """Whether this merge keeps the user within MAX_VISITORS."""
        visitors = self._visitors.get(self._users.index.get(user_id, -1), ())
        return len(visitors) < MAX_VISITORS or user_id == visitor_id or self._users.index.get(visitor_id) in visitors

    def sent_by(self, sender: int) -> list[Share]:
        return self._sent.get(sender) or [Share(sender, sender, -math.inf, math.inf)]

    def owned_by(self, owner: int) -> list[Share]:
        """In an order that is the same on every worker."""
        shares = [share for own in self._owned.get(owner, {}).values() for share in own]
        if owner not in self._sent:
            shares += self.sent_by(owner)
        return sorted(shares, key=lambda share: (self._users.rank.item(share.sender), share.start))

    def owned(self, sent_by: Callable[[int], Interactions], owner: int) -> Interactions:
        """Those of the entries that each id has sent which are this user's, oldest first."""
        if not self.involves(owner):
            return sent_by(owner)
        parts = [sent_by(owner)[:0]]
        for share in self.owned_by(owner):
            row = sent_by(share.sender)
            parts.append(row[(share.start <= row["time"]) & (row["time"] < share.stop)])
        joined = np.concatenate(parts)
        return joined[joined["time"].argsort(kind="stable")]

    def group_of(self, user: int, most: int) -> set[int]:
        """This user and all who are linked to them, however indirectly. It stops once it has more than `most`."""
        found, unvisited = {user}, [user]
        while unvisited:
            member = unvisited.pop()
            for other in chain((link.user for link in self.links.get(member, ())), self._visitors.get(member, ())):
                if other != NOBODY and other not in found:
                    found.add(other)
                    unvisited.append(other)
                    if len(found) > most:
                        return found
        return found

    def visitors_of(self, user: int) -> list[int]:
        return sorted(self._visitors.get(user, set()) - {user})

    def with_link(self, visitor: int, link: Link) -> list[Link]:
        """The visitor's links with one more. Of two with the same time, the user of the higher rank is the later."""
        links = list(self.links.get(visitor, ()))
        if link not in links:
            insort(links, link, key=lambda each: (each.time, each.user != NOBODY and self._users.rank.item(each.user)))
        if len(links) > _SPARE_LINKS:
            links = [each for k, each in enumerate(links) if k == 0 or each.user != links[k - 1].user]
        return links

    def ended(self, visitor: int, links: list[Link], user: int, until: float) -> list[Link]:
        """These links once `user` is erased up to that time. The visitor's later events are their own again."""
        earlier = [Link(time, NOBODY if other == user else other) for time, other in links if time <= until]
        end = Link(math.nextafter(until, math.inf), visitor)
        if earlier and earlier[-1].user == NOBODY and end not in links:
            earlier.append(end)
        return earlier + [link for link in links if link.time > until]

    def replace(self, links_by_visitor: dict[int, list[Link]]) -> Moved:
        """Give visitors new links in place of their old ones."""
        for visitor, links in links_by_visitor.items():
            for old in {link.user for link in self.links.pop(visitor, ())} - {NOBODY}:
                self._visitors[old].discard(visitor)
                if not self._visitors[old]:
                    del self._visitors[old]
            if links:
                self.links[visitor] = links
            for new in {link.user for link in links} - {NOBODY}:
                self._visitors.setdefault(new, set()).add(visitor)
            self._users.unsaved[visitor] = True
        senders = self._upstream(links_by_visitor)
        return Moved(senders, {owner for sender in senders for owner in self._reassign(sender)} - {NOBODY})

    def exported(self) -> tuple[list[Merge], dict[str, float]]:
        """Merges that restore the links in this order, and by id the time up to which some of their users are erased.

        An erased user's id is gone, so a made-up one stands in. Those merges come last, because an erasure would take
        a visitor who seemed to be nobody else.
        """
        merges, into_erased, erased_until = [], [], {}
        for visitor, links in self.links.items():
            visitor_id = self._users.id_of(visitor)
            for place, link in enumerate(links):
                if link.user != NOBODY:
                    merges.append(Merge(self._users.id_of(link.user), link.time, visitor_id))
                    continue
                end = next((later for later in links[place:] if later.user != NOBODY), links[-1])
                until = math.nextafter(end.time, -math.inf) if end.user == visitor else end.time
                stand_in = f"erased until {until!r}"
                erased_until[stand_in] = until
                into_erased.append(Merge(stand_in, link.time, visitor_id))
        return merges + into_erased, erased_until

    def _upstream(self, users: Iterable[int]) -> list[int]:
        """These users, and all whose links lead to them."""
        found = latest = set(users)
        for _ in range(MAX_CHAIN):
            latest = {visitor for user in latest for visitor in self._visitors.get(user, ())} - found
            found = found | latest
        return sorted(found)

    def _reassign(self, sender: int) -> set[int]:
        """Work out whose this id's events are, and return the owners whose part of them has changed."""
        before = self.sent_by(sender)
        for owner in {share.owner for share in self._sent.pop(sender, ())}:
            del self._owned[owner][sender]
            if not self._owned[owner]:
                del self._owned[owner]
        if sender in self.links:
            shares = self._sent[sender] = []
            for owner, start, stop in self._follow(sender, -math.inf, math.inf, {}):
                if shares and shares[-1].owner == owner:
                    start = shares.pop().start
                shares.append(Share(owner, sender, start, stop))
            for share in shares:
                self._owned.setdefault(share.owner, {}).setdefault(sender, []).append(share)
        self._users.merged_away[sender] = self.owner_of(sender) != sender
        return {share.owner for share in set(before) ^ set(self.sent_by(sender))}

    def _follow(
        self, user: int, start: float, stop: float, path: dict[int, float]
    ) -> Iterator[tuple[int, float, float]]:
        """Who owns which span of the events that reach `user`. `path` has each id passed, and its link's time."""
        if user in path:
            circle = list(path)[list(path).index(user) :]
            yield max(circle, key=lambda each: (path[each], self._users.rank.item(each))), start, stop
        elif user not in self.links or len(path) == MAX_CHAIN:
            yield user, start, stop
        else:
            for link, own_start, own_stop in self._spans(user):
                span = max(start, own_start), min(stop, own_stop)
                if span[0] < span[1]:
                    yield from (
                        [(user, *span)]
                        if link.user == user
                        else self._follow(link.user, *span, path | {user: link.time})
                    )

    def _spans(self, visitor: int) -> Iterator[tuple[Link, float, float]]:
        """Each link with the times that it covers. Those when the visitor was nobody else go to the next user."""
        links, start = self.links[visitor], -math.inf
        for link, following in zip(links, [*links[1:], None], strict=True):
            if following is None:
                yield link, start, math.inf
            elif link.user != visitor:
                yield link, start, following.time
                start = following.time
