"""JSON Schemas, an AsyncAPI and an OpenAPI document, generated from the message types.

`python -m hybridcf.schemas FOLDER` writes them.
"""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hybridcf.changes import EVENT_TYPES
from hybridcf.messages import limits
from hybridcf.messages.answers import Answer
from hybridcf.messages.encoding import MSGPACK
from hybridcf.messages.events import ITEM_FIELDS, ItemEvent, UserEvent
from hybridcf.messages.http import HTTP_ERRORS, Receipt
from hybridcf.messages.kinds import KINDS
from hybridcf.messages.requests import OPTIONS, Request
from hybridcf.messages.rounds import WeightsMessage

Schema = dict[str, Any]

API_VERSION = "1"
MESSAGES: dict[str, type] = {
    **{event_type.message_name: event_type.message_type for event_type in EVENT_TYPES},
    "request": Request,
    "answer": Answer,
    "weights": WeightsMessage,
}
ENTRIES = list(dict.fromkeys(kind.entry for kind in KINDS.values() if kind.entry is not None))
RESULTS = list(dict.fromkeys(kind.answer for kind in KINDS.values()))
# A message needs all the fields of at least one of these sets. The types leave that to the checks after decoding.
NEEDED_FIELDS = {
    UserEvent: [*(["user_id", name] for name in ("attributes", "merge", "deleted")), ["erasure_mark"]],
    ItemEvent: [*(["item_id", name] for name in (*ITEM_FIELDS, "deleted")), ["erasure_mark"]],
    Request: [["request_id"]],
    Answer: [["request_id", name] for name in (*RESULTS, "error")],
}


class Channel(NamedTuple):
    action: str  # What the worker does.
    message: str
    key: str
    description: str


CHANNELS = {
    **{
        event.topic: Channel("receive", event.message_name, f"The {event.keyed_by}'s id.", event.description)
        for event in EVENT_TYPES
    },
    "requests": Channel("receive", "request", "Anything.", "Questions. One that has waited 30 s expires."),
    "bulk-requests": Channel("receive", "request", "Anything.", "Questions that yield to live ones and never expire."),
    "recommendations": Channel("send", "answer", "The request's id.", "Answers, each in its request's encoding."),
    "weights": Channel("send", "weights", "The model's name.", "Each shared weight set that goes live. Compacted."),
    "dead-letters": Channel("send", "dead-letter", "As received.", "Rejected records, unchanged."),
}


def json_schema(message_type: type) -> Schema:
    """One message's schema, complete in itself."""
    types = [message_type, *ENTRIES] if message_type is Answer else [message_type]
    references, definitions = msgspec.json.schema_components(types)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_finished(message_type, definitions, references[1:]),
        **({"$defs": definitions} if definitions else {}),
    }


def asyncapi() -> Schema:
    """The topics, from the worker's side."""
    types = [*ENTRIES, *MESSAGES.values()]
    references, schemas = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    encoding = _headers({"content-type": f"{MSGPACK} for MessagePack. Without it, the value is JSON."})
    messages: Schema = {}
    for name, message_type in MESSAGES.items():
        schemas[message_type.__name__] = _finished(message_type, schemas, references[: len(ENTRIES)])
        messages[name] = {"payload": {"$ref": f"#/components/schemas/{message_type.__name__}"}, "headers": encoding}
    for name in ("request", "answer"):
        messages[name]["correlationId"] = {"location": "$message.payload#/request_id"}
    origin = {name: f"The rejected record's {name}." for name in ("topic", "partition", "offset")}
    messages["dead-letter"] = {
        "contentType": "application/octet-stream",
        "headers": _headers({"reason": "Why it was rejected.", **origin}),
    }
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "hybridcf", "version": API_VERSION},
        "defaultContentType": "application/json",
        "servers": {"local": {"host": "127.0.0.1:9092", "protocol": "kafka"}},
        "channels": {name: _channel(name, channel) for name, channel in CHANNELS.items()},
        "operations": {name: _operation(name, channel) for name, channel in CHANNELS.items()},
        "components": {
            "parameters": {"namespace": {"default": "hybridcf"}},
            "messages": messages,
            "schemas": json.loads(json.dumps(schemas), object_hook=_in_draft_07),
        },
    }


def openapi() -> Schema:
    """The routes that an application calls."""
    messages: list[type] = [*(event_type.message_type for event_type in EVENT_TYPES), Request, Answer]
    types = [*ENTRIES, *messages, Receipt]
    references, schemas = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    for message_type in messages:
        schemas[message_type.__name__] = _finished(message_type, schemas, references[: len(ENTRIES)])
    # An answer comes back on its request's connection, so it needs neither an id nor an address.
    del schemas["Request"]["anyOf"], schemas["Request"]["properties"]["reply_to"]
    schemas["Answer"]["anyOf"] = _any_set_of([[name] for name in (*RESULTS, "error")])
    schemas["Refusal"] = {"type": "object", "properties": {"error": _component("Failure")}, "required": ["error"]}
    schemas["Events"] = {
        "description": f"Up to {limits.MAX_BODY_EVENTS:,} events in all.",
        "type": "object",
        "properties": {
            each.topic: {"type": ["array", "null"], "items": _component(each.message_type.__name__)}
            for each in EVENT_TYPES
        },
        "additionalProperties": False,
    }
    requests = {"type": "array", "items": _component("Request"), "maxItems": limits.MAX_BODY_REQUESTS}
    answers = {"type": "array", "items": _component("Answer")}
    ask = {
        "operationId": "ask",
        "summary": "Answer a request, or an array of them.",
        "description": "An array gets status 200 and an answer for each request, in order. Any may be an error.",
        "security": [{"readToken": []}, {}],
        "requestBody": {"required": True, "content": _content({"oneOf": [_component("Request"), requests]})},
        "responses": _responses({"oneOf": [_component("Answer"), answers]}, never=["unsupported_type"]),
    }
    send = {
        "operationId": "sendEvents",
        "summary": "Check events, and put them into Kafka.",
        "description": "If one is bad, none is sent. Status 200 means that Kafka has them all.",
        "security": [{"writeToken": []}, {}],
        "requestBody": {"required": True, "content": _content(_component("Events"))},
        "responses": _responses(_component("Receipt"), never=["not_found", "internal", "timeout", "expired"]),
    }
    tokens = {"readToken": "HYBRIDCF_HTTP_TOKEN", "writeToken": "HYBRIDCF_HTTP_WRITE_TOKEN"}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "hybridcf",
            "version": API_VERSION,
            "description": f"A body has up to {limits.MAX_BODY_BYTES:,} bytes. It may be {MSGPACK} in place of JSON.",
        },
        "paths": {"/requests": {"post": ask}, "/events": {"post": send}},
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                name: {"type": "http", "scheme": "bearer", "description": f"The worker's {setting}."}
                for name, setting in tokens.items()
            },
        },
    }


def files() -> dict[str, str]:
    """The text of each file, by name."""
    documents = {f"{name}.schema.json": json_schema(message_type) for name, message_type in MESSAGES.items()}
    documents["asyncapi.json"] = asyncapi()
    documents["openapi.json"] = openapi()
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}


def _finished(message_type: type, definitions: Schema, entries: tuple[Schema, ...]) -> Schema:
    """Take a message's own schema out of the definitions, and add what its type cannot say."""
    schema: Schema = definitions.pop(message_type.__name__)
    properties = schema["properties"]
    if message_type is Answer:
        properties["items"] = {"type": "array", "items": {"anyOf": list(entries)}}
    if message_type is Request:  # Nulls are dropped before it is decoded, so fields with defaults take them too.
        for name, field in properties.items():
            if (default := field.get("default")) is not None:
                del field["default"]
                properties[name] = {"anyOf": [field, {"type": "null"}], "default": default}
            properties[name]["description"] = OPTIONS[name].help
        # A client that is generated from this would send a default, and that of `n` depends on the kind.
        del properties["n"]["default"]
    if message_type in NEEDED_FIELDS:
        schema["anyOf"] = _any_set_of(NEEDED_FIELDS[message_type])
    return schema


def _any_set_of(field_sets: list[list[str]]) -> list[Schema]:
    return [
        {"required": names, "properties": {name: {"not": {"enum": _absent(name)}} for name in names}}
        for names in field_sets
    ]


def _component(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _content(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}


def _responses(success: Schema, never: list[str]) -> Schema:
    """A route's statuses: 200, and those of all errors but the codes that it `never` gives."""
    causes: dict[int, list[str]] = {}
    for code, error in HTTP_ERRORS.items():
        if code not in never:
            causes.setdefault(error.status, []).append(f"`{code}`: {error.cause}")
    return {"200": {"description": "Done.", "content": _content(success)}} | {
        str(status): {"description": " ".join(lines), "content": _content(_component("Refusal"))}
        for status, lines in causes.items()
    }


def _in_draft_07(schema: Schema) -> Schema:
    """AsyncAPI reads JSON Schema's draft-07. msgspec writes 2020-12, which spells tuples in another way."""
    if "prefixItems" in schema:
        schema["additionalItems"] = schema.get("items", True)
        schema["items"] = schema.pop("prefixItems")
    return schema


def _absent(field: str) -> list[Any]:
    return [None, False] if field == "deleted" else [None]


def _headers(descriptions: dict[str, str]) -> Schema:
    properties = {name: {"type": "string", "description": text} for name, text in descriptions.items()}
    return {"type": "object", "properties": properties}


def _channel(name: str, channel: Channel) -> Schema:
    return {
        "address": f"{{namespace}}.{name}",
        "description": f"{channel.description} Key: {channel.key}",
        "parameters": {"namespace": {"$ref": "#/components/parameters/namespace"}},
        "messages": {channel.message: {"$ref": f"#/components/messages/{channel.message}"}},
    }


def _operation(name: str, channel: Channel) -> Schema:
    operation: Schema = {"action": channel.action, "channel": {"$ref": f"#/channels/{name}"}}
    if channel.message == "request":
        operation["reply"] = {"channel": {"$ref": "#/channels/recommendations"}}
    return operation


if __name__ == "__main__":
    (folder,) = map(Path, sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    for file_name, text in files().items():
        (folder / file_name).write_text(text)
