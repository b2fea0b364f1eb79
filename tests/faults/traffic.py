"""A seeded stream of events, and a plain reference of the state that it must lead to."""

import random
import threading
import time
from collections import Counter
from contextlib import contextmanager

N_USERS, N_ITEMS = 80, 120
START = 1_700_000_000
LATE = START - 1


class Traffic:
    """New ratings, changes, withdrawals, ties in time, late events, bad events and catalogue changes.

    Applying an event twice usually changes no rating. A late event, though, is counted as outdated each time that it
    is applied, and so is a replayed one that has been overtaken. That count is what shows a double.
    """

    def __init__(self, wire, seed):
        self.wire = wire
        self.n_partitions = 4
        self.ratings = {}  # (user, item): (time, rating or None)
        self.genres = {}
        self.bad = set()
        self.n_late = 0
        self._dice = random.Random(seed)
        self._clock = START

    def send(self, n_events):
        dice = self._dice
        for _ in range(n_events):
            self._clock += 1
            user, item, draw = dice.randrange(N_USERS), f"i{dice.randrange(N_ITEMS)}", dice.random()
            # Users like the items of their own third, so that tuning has something to find.
            rating = dice.choice([4, 4.5, 5] if user % 3 == int(item[1:]) % 3 else [1, 2, 3])
            if draw < 0.02:
                self.genres[item] = dice.choice("abc")
                event = {"item_id": item, "attributes": {"genre": self.genres[item]}, "timestamp": self._clock}
                self.wire.publish("items", event)
            elif draw < 0.03:
                self.bad.add(value := f"bad {self._clock}".encode())
                self.wire.publish("ratings", value, key="bad", partition=user % self.n_partitions)
            else:
                if draw < 0.10:
                    self._rate(user, item, 0.5, self._clock)  # The next one ties with it, and arrives later.
                self._rate(user, item, None if draw > 0.7 else rating, self._clock)
                if 0.2 < draw < 0.4:
                    self._rate(user, item, 0, LATE)
                    self.n_late += 1
        self.wire.producer.poll(0)

    @contextmanager
    def flowing(self):
        """About 500 events a second, from a moment before the block until a moment after it."""
        stop = threading.Event()

        def flow():
            while not stop.wait(0.02):
                self.send(10)

        self.send(200)
        thread = threading.Thread(target=flow)
        thread.start()
        try:
            yield
            time.sleep(0.2)
        finally:
            stop.set()
            thread.join()

    def standing(self):
        return {pair: entry for pair, entry in self.ratings.items() if entry[1] is not None}

    def profiles(self):
        by_user = {}
        for (user, item), (_, rating) in sorted(self.standing().items(), key=lambda entry: entry[1]):
            by_user.setdefault(user, []).append((item, rating))
        return {user: self._profile(history) for user, history in by_user.items()}

    def _profile(self, history):
        genres = [self.genres[item] for item, _ in reversed(history) if item in self.genres]
        return {
            "attributes": {},
            "n_ratings": len(history),
            "mean_rating": round(sum(rating for _, rating in history) / len(history), 3),
            "preferred": {"genre": Counter(genres).most_common(1)[0][0]} if genres else {},
        }

    def _rate(self, user, item, rating, moment):
        self.wire.rate(f"u{user}", item, rating, moment, partition=user % self.n_partitions)
        if moment >= self.ratings.get((f"u{user}", item), (0,))[0]:
            self.ratings[f"u{user}", item] = moment, rating
