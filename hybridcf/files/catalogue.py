"""Joins the rows of users, or of items, by their ids."""

from collections.abc import Callable
from typing import Any

from hybridcf.errors import InvalidEventError
from hybridcf.files.events import Checked, change_records, given_fields, registration
from hybridcf.files.registrations import LEAVE_OUT, checked, read_changes
from hybridcf.files.report import FileError, Remedy, Report, counted, quoted
from hybridcf.files.roles import Input
from hybridcf.messages.embeddings import length_of
from hybridcf.messages.events import Erasure, Merge, Registration, Side

_TYPE_NAMES = {str: "text", bool: "yes or no", int: "number", float: "number", list: "list"}
# With more repeats than this for each id, a file is likelier to hold ratings under names that we do not know.
_USUAL_REPEATS = 0.25

DatedFields = dict[str, tuple[float, Any]]


class Catalogue:
    """The users, or the items, of one import.

    Within a file the newest row for an id stands, field by field, as it would on the topic. Across files the
    attributes are joined, and the later file wins where two give the same one.
    """

    def __init__(self, side: Side, inputs: list[Input], report: Report) -> None:
        self.counts = {f"{side}s": 0, "erasures": 0}
        self.erased_at: dict[str, float] = {}
        self.merges: list[Merge] = []
        self._embedding_length: int | None = None
        self._side = side
        self.fields: dict[str, DatedFields] = {}  # by id
        self.updates: dict[str, DatedFields] = {}  # by id, and then by attribute
        for source in inputs:
            for subject, fields in self._read(source, report).items():
                joined = self.fields.setdefault(subject, {})
                if "attributes" in fields and "attributes" in joined:
                    (time, attributes), (earlier_time, earlier) = fields["attributes"], joined["attributes"]
                    fields["attributes"] = max(time, earlier_time), self._joined(subject, earlier, attributes)
                joined |= fields

    def _read(self, source: Input, report: Report) -> dict[str, DatedFields]:
        file, roles, options = source
        is_events = roles["attributes"] in file.names
        own: dict[str, DatedFields] = {}
        products: dict[str, Registration] = {}
        types: dict[str, type] = {}
        n_repeats = n_variants = n_merges = 0
        for change in read_changes(self._side, source, report):
            if isinstance(change, Merge):
                n_merges += 1
                self.merges.append(change)
                continue
            if isinstance(change, Erasure):
                self.counts["erasures"] += 1
                self.erased_at[change.id] = max(change.time, self.erased_at.get(change.id, change.time))
                continue
            self.counts[f"{self._side}s"] += 1
            if change.embedding:
                self._check_length(source, change.id, length_of(change.embedding))
            types |= {name: type(value) for name, value in (change.attributes or {}).items()}
            types |= {name: type(value) for name, value in (change.update or {}).items() if value is not None}
            is_variant = change.id in products and self._complete(change, products[change.id])
            if self._side == "item" and not is_events and change.time >= products.get(change.id, change).time:
                products[change.id] = change
            fields = own.setdefault(change.id, {})
            given = given_fields(change)
            given.pop("update", None)
            self._note_update(change)
            n_variants += is_variant
            n_repeats += not is_variant and not fields.keys().isdisjoint(given)
            for name, value in given.items():
                if name not in fields or change.time >= fields[name][0]:
                    fields[name] = change.time, value
        if n_repeats > max(2, _USUAL_REPEATS * len(own)) and not is_events and not options.kind:
            raise FileError(
                f"{file.path}: {n_repeats:,} rows repeat an earlier {roles['id']}.",
                Remedy(
                    "item_column" if self._side == "user" else "user_column",
                    purpose="if these are ratings or interactions,",
                ),
                Remedy("kind", f"{self._side}s", "to keep the newest row of each id"),
            )
        facts = [
            counted(len(own), self._side) if own or not n_merges else "",
            counted(n_merges, "merge") if n_merges else "",
            ", ".join(f"{name} ({_TYPE_NAMES[types[name]]})" for name in sorted(types)),
            f"{counted(n_repeats, 'row')} with a repeated id (the newest stands)" if n_repeats else "",
            f"{counted(n_variants, 'row')} of variants or images (they only fill gaps)" if n_variants else "",
        ]
        report.notes.append(f"{file.path}: {'; '.join(filter(None, facts))}")
        return own

    def _note_update(self, row: Registration) -> None:
        """Keep the newest update of each attribute, unless the attributes come whole after it."""
        held = self.updates.pop(row.id, {})
        if row.attributes is not None:
            held = {name: (time, value) for name, (time, value) in held.items() if time > row.time}
        for name, value in (row.update or {}).items():
            if name not in held or row.time >= held[name][0]:
                held[name] = row.time, value
        if held:
            self.updates[row.id] = held

    def _check_length(self, source: Input, item_id: str, length: int) -> None:
        self._embedding_length = self._embedding_length or source.options.embedding_length or length
        if length != self._embedding_length:
            problem = f"has {counted(length, 'number')}, and the other items' have {self._embedding_length:,}."
            leave_out = Remedy("ignore", (source.roles["embedding"],))
            raise FileError(f"{source.file.path}: the embedding of {quoted(item_id)} {problem}", leave_out)

    def _complete(self, row: Registration, product: Registration) -> bool:
        """Fills the gaps of a row that repeats a product's id, and says whether it is a variant's or an image's.

        Shops export those below their product, with its own cells empty, and with no title or a longer one.
        """
        own, earlier = row.attributes or {}, product.attributes or {}
        lacks_title = bool(product.title) and not row.title
        if row.time != product.time and not (lacks_title and row.time > product.time):
            return False
        is_variant = lacks_title or (bool(earlier.keys() - own) and (row.title or "").startswith(product.title or ""))
        first_stands = is_variant and row.time == product.time
        if earlier:
            row.attributes = self._joined(row.id, *((own, earlier) if first_stands else (earlier, own)))
        if is_variant:
            row.title = product.title or row.title
        if first_stands and product.available:  # A product can be bought while any of its variants can.
            row.available = True
        return is_variant

    def _joined(self, subject: str, weaker: dict[str, Any], stronger: dict[str, Any]) -> dict[str, Any]:
        try:
            return checked(self._side, Registration(subject, 0.0, weaker | stronger)).attributes or {}
        except InvalidEventError as error:
            raise FileError(f"The rows of {quoted(subject)} are too much together: {error}.", LEAVE_OUT) from None


def check(side: Side, inputs: list[Input], report: Report, on_progress: Callable[[int], object]) -> Checked:
    catalogue = Catalogue(side, inputs, report)
    changes: list[Erasure | Registration | Merge] = [
        Erasure(subject, time) for subject, time in catalogue.erased_at.items()
    ]
    for subject, fields in catalogue.fields.items():
        for moment in sorted({time for time, _ in fields.values()}):  # An item's fields may date from different times.
            given = {name: value for name, (time, value) in fields.items() if time == moment}
            changes.append(registration(subject, moment, **given))
    for subject, updated in catalogue.updates.items():
        for moment in sorted({time for time, _ in updated.values()}):
            update = {name: value for name, (time, value) in updated.items() if time == moment}
            changes.append(Registration.of(subject, moment, update=update))
    changes += catalogue.merges
    counts = catalogue.counts | ({"merges": len(catalogue.merges)} if catalogue.merges else {})
    return Checked(counts, lambda: (records for change in changes for records in change_records(side, change)))
