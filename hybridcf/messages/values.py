"""The values that every message shares: ids, times, ratings and attributes."""

import math
import operator
from collections.abc import Mapping
from datetime import datetime
from numbers import Real
from typing import Annotated, Any

import msgspec

from hybridcf.errors import InvalidEventError
from hybridcf.messages import limits

Id = Annotated[str, msgspec.Meta(min_length=1, max_length=limits.MAX_ID_BYTES)] | int
ZonedTime = Annotated[datetime, msgspec.Meta(tz=True)]
Timestamp = float | ZonedTime
Scalar = str | bool | int | float
Attributes = dict[str, Scalar | list[Scalar]]
Update = dict[str, Scalar | list[Scalar] | None]  # None removes the attribute.
SentAttributes = dict[str, Scalar | list[Scalar | None] | None]

MILLISECONDS_FROM = 1e11
# UTF-8 takes at most four bytes a character, so an id this short needs no measuring.
SHORT_ID_CHARACTERS = limits.MAX_ID_BYTES // 4
LIKED_FROM = 0.75


def id_text(value: Any, field: str = "id") -> str:
    """An id as the text that it is known by.

    >>> id_text(42), id_text("042")
    ('42', '042')
    """
    if type(value) is str and 0 < len(value) <= SHORT_ID_CHARACTERS and value.isascii():
        return value
    try:
        if not isinstance(value, bool):
            text = str(value if isinstance(value, str) else operator.index(value))
            if 0 < len(text.encode()) <= limits.MAX_ID_BYTES:
                return text
    except (TypeError, ValueError):
        pass
    raise InvalidEventError(f"{field} must be an integer or a non-empty string of up to {limits.MAX_ID_BYTES} bytes")


def unix_seconds(timestamp: Any) -> float:
    """Seconds, milliseconds or a time with its zone, as Unix seconds.

    >>> unix_seconds(1700000000000), unix_seconds("2023-11-14T23:13:20+01:00")
    (1700000000.0, 1700000000.0)
    """
    if type(timestamp) is datetime and timestamp.tzinfo is not None:
        return timestamp.timestamp()
    if isinstance(timestamp, str | datetime):
        try:
            zoned: datetime = msgspec.convert(timestamp, ZonedTime)
        except msgspec.ValidationError:
            raise InvalidEventError("timestamp must be Unix time, or RFC 3339 with its zone", "timestamp") from None
        return zoned.timestamp()
    is_number = isinstance(timestamp, float | int | Real) and not isinstance(timestamp, bool)
    if not (is_number and -MILLISECONDS_FROM < timestamp < 1000 * MILLISECONDS_FROM):
        raise InvalidEventError("timestamp must be in Unix seconds or milliseconds", "timestamp")
    return float(timestamp) / (1000 if timestamp >= MILLISECONDS_FROM else 1)


def event_time(timestamp: float | datetime | str | None, received: float, now: float) -> float:
    """An event's own time or the time that it was `received`, whichever is earlier."""
    own = received if timestamp is None else unix_seconds(timestamp)
    if own > now + limits.MAX_SECONDS_AHEAD:
        raise InvalidEventError("timestamp is more than an hour ahead of the clock", "timestamp")
    return own if own < received else received


def check_rating(rating: float, scale: tuple[float, float]) -> None:
    if not scale[0] <= rating <= scale[1]:
        raise InvalidEventError(f"rating {rating:g} is off the scale of {scale[0]:g} to {scale[1]:g}", "off_scale")


def as_sent(rating: float) -> float:
    """Ratings are held as float32. This takes away the digits that the conversion adds."""
    return float(f"{rating:.7g}")


def liked_from(scale: tuple[float, float]) -> float:
    """The lowest rating that counts as liked."""
    return scale[0] + LIKED_FROM * (scale[1] - scale[0])


def exact_text(text: str) -> str:
    """The characters of an instance of any subclass, such as NumPy's strings, which no encoder takes."""
    return str.__str__(text)


def with_python_times(value: Any) -> Any:
    """NumPy's times in a unit that its `tolist` turns into dates. Nanoseconds would become integers."""
    is_finer = str(getattr(value, "dtype", "")) == "datetime64[ns]" and not hasattr(value, "to_numpy")
    return value.astype("datetime64[us]") if is_finer else value


def check_title(title: str) -> str:
    if not isinstance(title, str) or len(title) > limits.MAX_TITLE_CHARACTERS or not _is_unicode(title):
        raise InvalidEventError(f"title must be text of up to {limits.MAX_TITLE_CHARACTERS:,} characters")
    return exact_text(title)


def clean_attributes(attributes: Mapping[str, Any]) -> Attributes:
    """A checked copy without nulls. Reasons name an attribute, never its value, because they are logged.

    >>> clean_attributes({"age": 24, "city": None, "tags": ["a", None]})
    {'age': 24, 'tags': ['a']}
    """
    if not isinstance(attributes, Mapping) or len(attributes) > limits.MAX_ATTRIBUTES:
        raise InvalidEventError(f"attributes must map at most {limits.MAX_ATTRIBUTES} names to values")
    cleaned: Attributes = {}
    n_values = 0
    for name, value in attributes.items():
        if not isinstance(name, str) or len(name) > limits.MAX_ATTRIBUTE_NAME_CHARACTERS or not _is_unicode(name):
            raise InvalidEventError(
                f"an attribute's name must be text of up to {limits.MAX_ATTRIBUTE_NAME_CHARACTERS} characters"
            )
        if hasattr(value, "tolist"):  # NumPy scalars and arrays
            value = with_python_times(value).tolist()
        if isinstance(value, list | tuple):
            cleaned[exact_text(name)] = [_clean_scalar(name, entry) for entry in value if entry is not None]
            n_values += len(value)
        elif value is not None:
            cleaned[exact_text(name)] = _clean_scalar(name, value)
            n_values += 1
    if n_values > limits.MAX_ATTRIBUTE_VALUES:
        reason = f"attributes hold {n_values:,} values; the limit is {limits.MAX_ATTRIBUTE_VALUES:,}"
        raise InvalidEventError(reason, "too_large")
    return cleaned


def clean_update(update: Mapping[str, Any]) -> Update:
    """A checked copy in which a null stays, because it removes an attribute.

    >>> clean_update({"price": 15, "sale": None})
    {'price': 15, 'sale': None}
    """
    if not isinstance(update, Mapping) or len(update) > limits.MAX_ATTRIBUTES:
        raise InvalidEventError(f"update must map at most {limits.MAX_ATTRIBUTES} names to values")
    cleaned = clean_attributes(update)
    return {exact_text(name): cleaned.get(name) for name in update}


def _clean_scalar(name: str, value: Any) -> Scalar:
    if hasattr(value, "item"):
        value = with_python_times(value).item()
    if isinstance(value, str):
        if len(value) <= limits.MAX_ATTRIBUTE_CHARACTERS and _is_unicode(value):
            return value
        problem = f"must be text of up to {limits.MAX_ATTRIBUTE_CHARACTERS:,} characters"
    elif isinstance(value, int | float):
        if -(2**63) <= value < 2**63 if isinstance(value, int) else math.isfinite(value):
            return value
        problem = "must be a finite number that fits in 64 bits"
    else:
        problem = "must be a string, number or boolean, or a list of them"
    raise InvalidEventError(f"attribute {name!r} {problem}")


def _is_unicode(text: str) -> bool:
    """False for lone surrogates, which Python allows in a string and no encoding does."""
    return text.isascii() or text.encode(errors="replace").decode() == text
