import json
from pathlib import Path

import pytest

from hybridcf.mappings.shipped import find_mapping
from hybridcf.messages.event_names import EventNames
from hybridcf.messages.events import Rules

NOW = 2e9


@pytest.fixture
def events_of():
    """Gives (topic, event) for each event of a record, once the topic's own checks have passed it."""

    def events_of(name, record, key=None, **options):
        as_sent = (None if each is None else json.dumps(each).encode() for each in (record, key))
        events = find_mapping(name, options, Path()).events(*as_sent)
        for event in events:
            event.read(NOW, NOW, Rules((0, 5), event_names=EventNames({"Size Chosen": "click"})))
        return [(event.type.topic, json.loads(event.value)) for event in events]

    return events_of
