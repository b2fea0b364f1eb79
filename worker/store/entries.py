"""What a journal entry holds. This is part of the stored format: a change here needs a new format version."""

import msgspec

from hybridcf.messages import events
from hybridcf.messages.rounds import Weights


class _Change(msgspec.Struct, array_like=True, gc=False):
    pass


class Ratings(_Change, tag=0):
    user_ids: list[str]
    item_ids: list[str]
    values: bytearray  # float32; NaN withdraws
    times: bytearray  # float64, Unix seconds


class Subjects(_Change, tag=1):
    """Registrations and erasures of users or of items, in their order of arrival."""

    side: events.Side
    changes: list[events.Change]


class Rows(_Change, tag=2):
    built: list[tuple[int, bytes]]


class SharedWeights(_Change, tag=3):
    model: str
    version: int
    values: Weights


class PersonalWeights(_Change, tag=4):
    by_user: dict[str, Weights | None]


Change = Ratings | Subjects | Rows | SharedWeights | PersonalWeights


class Entry(msgspec.Struct, array_like=True):
    changes: list[Change]
    # The next offset of each Kafka partition that this entry advances, by `offset_field`.
    offsets: dict[str, int] = {}


encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Entry).decode


def offset_field(topic: str, topic_id: str, partition: int) -> str:
    """Offsets are kept by topic id, so that a topic which is deleted and created again is read from its start."""
    return f"{topic}:{topic_id}:{partition}"
