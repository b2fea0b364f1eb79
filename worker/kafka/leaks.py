"""Frees what confluent-kafka would keep for good."""

import ctypes
import sys
from types import SimpleNamespace

from confluent_kafka.admin import TopicDescription  # type: ignore[attr-defined]


def release_topic_id(description: TopicDescription) -> None:
    """The library, as of 2.16, counts one reference too many to each id, which would cost a worker 50 MB a day.

    Requires: the description is new, so that nothing else holds its id. A release without the leak is left alone.
    """
    sound = SimpleNamespace(topic_id=object())
    if sys.getrefcount(description.topic_id) == sys.getrefcount(sound.topic_id) + 1:
        ctypes.pythonapi.Py_DecRef(ctypes.py_object(description.topic_id))
