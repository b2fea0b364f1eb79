"""The placements and their experiments, as one stored table."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from hybridcf.persistence.formats import Count
from hybridcf.persistence.tables import Directory, Fields, Reject, StoredTable
from hybridcf.placements.experiments import Experiment, Experiments
from hybridcf.placements.exposures import ENTRY, ENTRY_FIELDS, N_BUCKETS

_SETUP, _LISTS = b"setup", b"lists"
_DAMAGED = "it is cut short, or not such a record"


class _Setup(msgspec.Struct):
    text: str
    experiments: list[Experiment]


class ExperimentTable(StoredTable):
    """Beside `setup` and `lists`, a field is an experiment's number and that of one bucket of its exposures."""

    def __init__(self, experiments: Experiments) -> None:
        self._experiments = experiments
        self._saved_experiments = experiments.kept
        self._saved_lists: dict[int, int] = {}
        self._saved_numbers: set[int] = set()  # of the experiments that may have stored buckets

    def fields(self) -> Iterable[bytes]:
        held = self._experiments.exposures
        return [_SETUP, _LISTS, *(_field(number, bucket) for number in held for bucket in held[number].buckets)]

    def take_changed(self) -> Iterable[bytes]:
        experiments = self._experiments
        changed = [_SETUP] if experiments.kept is not self._saved_experiments else []
        if experiments.n_lists != self._saved_lists:
            changed.append(_LISTS)
        buckets: dict[int, Iterable[int]] = dict.fromkeys(self._saved_numbers, range(N_BUCKETS))
        for number, exposures in experiments.exposures.items():
            buckets[number] = exposures.unsaved
            exposures.unsaved = set()
        self._note_saved()
        return chain(changed, (_field(number, bucket) for number in buckets for bucket in buckets[number]))

    def dump(self, field: bytes) -> bytes | None:
        experiments = self._experiments
        if not experiments.kept:
            return None
        if field in (_SETUP, _LISTS):
            record = _Setup(experiments.text, experiments.kept) if field == _SETUP else experiments.n_lists
            return msgspec.msgpack.encode(record)
        number, bucket = map(int, field.split(b":"))
        return experiments.exposures[number].buckets.get(bucket) if number in experiments.exposures else None

    def load(self, fields: Fields, directory: Directory, reject: Reject) -> None:
        def decoded(field: bytes, kind: Any) -> Any:
            try:
                return msgspec.msgpack.decode(fields[field], type=kind) if field in fields else None
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                return reject(field, _DAMAGED)

        experiments = self._experiments
        if setup := decoded(_SETUP, _Setup):
            experiments.keep(setup.text, setup.experiments)
        for token, n_lists in (decoded(_LISTS, dict[int, Count]) or {}).items():
            experiments.count_lists(token, n_lists)
        unread = set(fields) - {_SETUP, _LISTS}
        for experiment in experiments.kept:
            exposures = experiments.exposures[experiment.number]
            for bucket in range(N_BUCKETS):
                field = _field(experiment.number, bucket)
                if field in unread and _is_sound(fields[field], len(experiment.tokens)):
                    exposures.replace(bucket, fields[field])
                    unread.remove(field)
            exposures.unsaved = set()
        for field in unread:
            reject(field, "it is cut short, or belongs to no experiment")
        self._note_saved()

    def _note_saved(self) -> None:
        self._saved_experiments = self._experiments.kept
        self._saved_lists = dict(self._experiments.n_lists)
        self._saved_numbers = set(self._experiments.exposures)


def _field(number: int, bucket: int) -> bytes:
    return b"%d:%d" % (number, bucket)


def _is_sound(bucket: bytes, n_variants: int) -> bool:
    if len(bucket) % ENTRY.size:
        return False
    entries = np.frombuffer(bucket, ENTRY_FIELDS)
    return bool(np.isfinite(entries["time"]).all() and (entries["variant"] < n_variants).all())
