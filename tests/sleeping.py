"""A recommender whose users can sleep, with a dictionary where a worker has Redis."""

from hybridcf import Recommender
from hybridcf.changes import EventBatch, Purged, Sleep, Wake
from hybridcf.persistence.records import SLEEPERS, Records
from hybridcf.sleep import selecting
from hybridcf.sleep.people import Fetched, NotFetchedError, records_of
from tests.streams import Saved


class Sleepy(Recommender):
    def __init__(self, **options):
        super().__init__(**options)
        self._options = options
        self.saved = Saved(self)

    def apply(self, change):
        if isinstance(change, EventBatch):
            self.wake(change.users_named())
        self.state.unstored.entry_number += 1
        for step in change.steps():
            super().apply(step)

    def answer(self, request, now, weights=None, fetched=None):
        return self._fetching(lambda fetched: super(Sleepy, self).answer(request, now, weights, fetched))

    def place(self, request, fields, now, fetched=None):
        return self._fetching(lambda fetched: super(Sleepy, self).place(request, fields, now, fetched))

    def sleep(self, user_ids):
        self.apply(Sleep(list(user_ids)))

    def wake(self, user_ids):
        if records := self._fetching(lambda fetched: records_of(self.state, user_ids, fetched)):
            self.apply(Wake(list(records.values())))

    def compact(self):
        self.saved.save()
        self.state.unstored.drop_until(self.state.unstored.entry_number)
        return self

    def stored_sleepers(self):
        return {field.decode(): record for field, record in self.compact().saved.tables[SLEEPERS].items()}

    def purge(self):
        if (census := self.state.sleepers.census) and census.n_purges_due > census.n_purges_done:
            self.wake(sorted(selecting.outdated(self.state, self.stored_sleepers().values())))
            self.apply(Purged(census.n_purges_due))

    def restarted(self):
        other = Sleepy(**self._options)
        other.saved.tables = {name: dict(fields) for name, fields in self.compact().saved.tables.items()}
        Records(other).load(other.saved.tables)
        return other

    def _fetching(self, read):
        records = {}
        while True:
            try:
                return read(Fetched(records, self.state.unstored.stored_until))
            except NotFetchedError as error:
                records |= {each: self.saved.tables[SLEEPERS].get(each.encode()) for each in error.user_ids}
