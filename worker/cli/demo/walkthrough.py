"""What the demo shows, once the system is up. It uses the client and the commands, as any user could."""

import contextlib
import sys
import textwrap
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from hybridcf.files import Dataset
from hybridcf.messages.answers import Answer, ScoredItem
from worker.cli.connection import connect
from worker.cli.display import item_rows, printable, progress_bars, table
from worker.cli.importing import run_import
from worker.cli.tune import describe, run_rounds
from worker.settings import Settings

# Enough events to have a taste, and few enough for one more to matter.
SHOWN_HISTORY = 20
N_SHOWN = 8
LINE_EVERY_S = 4


@contextlib.contextmanager
def stage(name: str) -> Iterator[None]:
    """A terminal shows a running clock. A pipe or a log gets a line now and then instead."""
    started, ended = time.monotonic(), threading.Event()

    def show_life() -> None:
        while not ended.wait(LINE_EVERY_S):
            print(f"{name}... {time.monotonic() - started:.0f} s", file=sys.stderr, flush=True)

    with progress_bars() as bars:
        bars.add_task(name, total=None)
        if not bars.console.is_terminal:
            threading.Thread(target=show_life, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
    print(f"{name}: {time.monotonic() - started:.1f} s", flush=True)


class Tour(ABC):
    """Streams the data, shows one user's lists, and tunes."""

    def __init__(self, settings: Settings, data: Dataset, *, generated: bool) -> None:
        self._settings = settings
        self._data = data
        self._generated = generated
        self._client = connect(settings, timeout_s=60)
        self._n_headings = 0
        telling = self._telling_rows(data)
        n_events = Counter(telling.user_ids.tolist())
        self._user_id: str = min(n_events, key=lambda user_id: abs(n_events[user_id] - SHOWN_HISTORY))
        self._own = telling.take(telling.user_ids == self._user_id)

    @staticmethod
    @abstractmethod
    def _telling_rows(data: Dataset) -> Dataset:
        """The rows that the tour is about."""

    @abstractmethod
    def _show_lists(self) -> list[ScoredItem]:
        """Returns the user's latest list."""

    def run(self, before_tuning: Callable[[], None]) -> str:
        """Returns the user whom it showed."""
        with self._client:
            self._stream()
            self._tune(self._show_lists(), before_tuning)
        return self._user_id

    def _stream(self) -> None:
        note = " (made up, with planted tastes; `make demo DATA=path` uses yours)" if self._generated else ""
        self._heading(f"Streaming {printable(self._data.name)} through Kafka{note}")
        started = time.monotonic()
        run_import(self._client, self._data)
        served = self._client.status()
        counts = {"ratings": served.n_ratings, "interactions": served.n_interactions}
        events = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        print(
            f"{events} of {served.n_users:,} users and {served.n_items:,} items "
            f"were stored and being served after {time.monotonic() - started:.1f} s."
        )
        with progress_bars() as bars:
            task = bars.add_task("Refreshing similarity rows", total=(n_stale := served.stale_rows))
            while n_left := self._client.status().stale_rows:
                bars.update(task, completed=n_stale - n_left)
                time.sleep(0.1)

    def _after(self, story: str, send: Callable[[], object], before: list[ScoredItem]) -> list[ScoredItem]:
        """Send an event, and show the list that follows it."""
        started = time.monotonic()
        send()
        answer = self._ask()
        print(f"{story} After {1000 * (time.monotonic() - started):.0f} ms their list is:")
        return show(answer, before)

    def _tune(self, before: list[ScoredItem], prepare: Callable[[], None]) -> None:
        self._heading("A tuning round: new weights go live only if they win on held-out events")
        with stage("Running the genetic algorithm for each model"):
            prepare()
            rounds = run_rounds(self._settings)
        print(*map(describe, rounds), sep="\n")
        answer = self._ask()
        if answer.weights_version:
            print(f"\nWith no restart, the list now comes from weights version {answer.weights_version}:")
            show(answer, before)

    def _unexpected_item(self) -> str:
        """A well-known item that the user has not met and that is low on their list."""
        known = [item_id for item_id, _ in Counter(self._data.item_ids.tolist()).most_common(50)]
        ranked = self._client.recommend(self._user_id, n=len(known), candidates=known)
        return ranked[-1].item_id if ranked else str(known[0])

    def _ask(self, **options: Any) -> Answer[Any]:
        return self._client.ask({"user_id": self._user_id, "n": N_SHOWN, **options})

    def _title(self, item_id: str) -> str:
        item = self._data.items.get(item_id)
        return printable(textwrap.shorten(item.title, 70, placeholder="...") if item and item.title else item_id)

    def _heading(self, text: str) -> None:
        self._n_headings += 1
        print(f"\n{self._n_headings}. {text}", flush=True)


class RatingTour(Tour):
    @staticmethod
    def _telling_rows(data: Dataset) -> Dataset:
        return data.take(~np.isnan(data.ratings))

    def _show_lists(self) -> list[ScoredItem]:
        self._heading(f"A list for user {printable(self._user_id)}")
        own = self._own
        best = np.lexsort((own.times, own.ratings))[::-1][:3]
        print("Their favourites:", "; ".join(f"{self._title(own.item_ids[k])}, {own.ratings[k]:g}" for k in best))
        items = show(self._ask())
        self._heading("One new rating")
        item_id, rating = self._unexpected_item(), self._settings.rating_max
        story = f"They give {self._title(item_id)} a {rating:g}."
        return self._after(story, lambda: self._client.rate(self._user_id, item_id, rating), items)


def show(answer: Answer[Any], before: Sequence[ScoredItem] | None = None) -> list[ScoredItem]:
    """Print a list, with how each item has moved if there was an earlier one."""
    items: list[ScoredItem] = answer.items or []
    rows = item_rows(items)
    if before is not None:
        was = {item.item_id: rank for rank, item in enumerate(before)}
        moves = [_move(was.get(item.item_id), rank) for rank, item in enumerate(items)]
        rows = [[row[0], move, *row[1:]] for row, move in zip(rows, ["Move", *moves], strict=True)]
    print(table(rows) if items else "(empty: no item is left to list)", flush=True)
    return items


def _move(old_rank: int | None, rank: int) -> str:
    if old_rank is None:
        return "new"
    return f"{old_rank - rank:+}" if old_rank != rank else ""
