"""Turns one record into events, and checks them as their own topics would."""

import re
from collections.abc import Mapping as Table
from typing import Any, NamedTuple

import msgspec

from hybridcf.changes import EVENT_TYPES, EventType
from hybridcf.errors import HybridcfError, InvalidEventError
from hybridcf.mappings.numbers import exact_json
from hybridcf.messages.events import Rules

MAX_RECORD_BYTES = 2 * 1024 * 1024
MAX_EVENTS_IN_RECORD = 5000
MAX_EXPRESSION_CHARACTERS = 64 * 1024
TIME_LIMIT_MS = 250

_TIMED_OUT = "D1012"
_BY_TOPIC = {event_type.topic: event_type for event_type in EVENT_TYPES}
_SHAPE = f"a mapping must give objects whose keys are among {', '.join(_BY_TOPIC)}"
_Sections = dict[str, msgspec.Raw]
_decode_result = msgspec.json.Decoder(_Sections | list[_Sections | None] | None).decode
_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode

# A record of another format becomes JSON first, with its dates in RFC 3339 and its bytes in base64.
as_json = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


class MappingError(HybridcfError):
    """A mapping that cannot be used."""


class Event(NamedTuple):
    """An event as a mapping made it, in JSON. It is not checked yet."""

    type: EventType[Any]
    value: bytes

    def read(self, received: float, now: float, rules: Rules) -> Any:
        """What the event's own topic would make of it."""
        try:
            return self.type.read(self.value, False, received, now, rules)
        except InvalidEventError as error:
            raise InvalidEventError(f"the mapping's {self.type.message_name}: {error}", error.code) from None


class Mapping:
    """A compiled expression. Only the thread that made it may use it.

    >>> mapping = Mapping('{"interactions": skus.{"user_id": $$.who, "item_id": $, "event": "view"}}')
    >>> for event in mapping.events(b'{"who": "ann", "skus": ["tent", "stove"]}'):
    ...     print(event.type.topic, event.value.decode())
    interactions {"user_id":"ann","item_id":"tent","event":"view"}
    interactions {"user_id":"ann","item_id":"stove","event":"view"}
    """

    def __init__(self, expression: str, options: Table[str, Any] | None = None, timed_from: int = 0) -> None:
        """A record of fewer than `timed_from` characters gets no time limit, whose clock adds a fifth to its cost."""
        self._timed_from = timed_from
        self._expression = expression
        self.reads_key = re.search(r"\$key\b", expression) is not None
        self._variables = {"options": _parse(as_json(options or {}))}
        compiled = _compile(expression)
        if "$json" in expression:  # A function of ours slows every evaluation down, whether it is called or not.
            compiled.register("json", _json_function)
        self._evaluate = compiled.evaluate_json

    def __str__(self) -> str:
        """An expression that does the same, and needs no options beside it."""
        options = as_json(self._variables["options"]).decode()
        return f"(\n$options := {options};\n{self._expression.strip()}\n)"

    def events(self, record: bytes | None, key: bytes | None = None) -> list[Event]:
        """The record and its key are JSON. A tombstone is None. Whatever goes wrong is an `InvalidEventError`."""
        if record is not None:
            check_size(record)
        try:
            text = "null" if record is None else exact_json(record).decode()
            variables = self._variables if key is None else self._variables | {"key": _parse(key)}
            result = self._result(text, variables)
        except UnicodeError:
            raise InvalidEventError("the record holds text that is not UTF-8", "malformed") from None
        except RecursionError:
            raise InvalidEventError("the record is nested too deeply", "malformed") from None
        except (ValueError, TypeError, msgspec.DecodeError) as error:
            raise _failure(error) from None
        return _events_in(result)

    def _result(self, text: str, variables: dict[str, Any]) -> str:
        if len(text) < self._timed_from:
            return str(self._evaluate(text, variables))
        try:
            return str(self._evaluate(text, variables, timeout=TIME_LIMIT_MS))
        except ValueError as error:
            if not str(error).startswith(_TIMED_OUT):
                raise
        # The limit is on the clock, so a process that was held up just then reaches it with a good record.
        return str(self._evaluate(text, variables, timeout=TIME_LIMIT_MS))


def check_size(record: bytes) -> None:
    if len(record) > MAX_RECORD_BYTES:
        raise InvalidEventError(f"the record has {len(record):,} bytes; the limit is {MAX_RECORD_BYTES:,}", "too_large")


def _compile(expression: str) -> Any:
    try:
        import jsonatapy
    except ModuleNotFoundError:
        raise MappingError("mappings need jsonatapy, which this Python must build: pip install jsonatapy") from None
    if not expression.strip() or len(expression) > MAX_EXPRESSION_CHARACTERS:
        raise MappingError(f"an expression must have 1 to {MAX_EXPRESSION_CHARACTERS:,} characters")
    # jsonatapy answers false for every record, so a mapping would take them all for tombstones.
    if re.search(r"\$exists\(\s*\$\s*\)", expression):
        raise MappingError("write `$ != null` in place of `$exists($)`")
    try:
        return jsonatapy.compile(expression)
    except ValueError as error:
        raise MappingError(f"this is not JSONata: {str(error).removeprefix('Parse error: ')}") from None


def _parse(text: bytes) -> Any:
    return msgspec.json.decode(exact_json(text))


def _json_function(text: object) -> Any:
    """An expression's `$json`. JSONata's own `$eval` would run whatever a record's text says."""
    if not isinstance(text, str):
        raise TypeError("$json takes text")
    return _parse(text.encode())


def _failure(error: Exception) -> InvalidEventError:
    if isinstance(error, msgspec.DecodeError) or str(error).startswith("Invalid JSON: "):
        return InvalidEventError(f"the record is not JSON: {str(error).removeprefix('Invalid JSON: ')}", "malformed")
    return InvalidEventError(f"the mapping failed: {error}", "mapping")


def _events_in(result: str) -> list[Event]:
    try:
        decoded = _decode_result(result)
    except (msgspec.DecodeError, RecursionError):
        raise InvalidEventError(_SHAPE, "mapping") from None
    events = []
    for sections in decoded if type(decoded) is list else (decoded,):
        for topic, section in sections.items() if sections else ():
            if (event_type := _BY_TOPIC.get(topic)) is None:
                raise InvalidEventError(f"{_SHAPE}, not {topic!r}", "mapping")
            value = bytes(section)
            for each in map(bytes, _decode_list(value)) if value.startswith(b"[") else (value,):
                if each != b"null":
                    events.append(Event(event_type, each))
    if len(events) > MAX_EVENTS_IN_RECORD:
        reason = f"the record gives {len(events):,} events; the limit is {MAX_EVENTS_IN_RECORD:,}"
        raise InvalidEventError(reason, "too_large")
    return events
