"""Checking the values of a JSON record."""

from typing import Any

from pipeline.base.errors import quoted


class MalformedError(Exception):
    """Raised with the cause alone; the reader adds the place."""


def is_list_of(value: object, kind: type) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= {kind}


def listed(record: dict[str, Any], key: str, kind: type, what: str) -> list[Any]:
    if not is_list_of(record.get(key), kind):
        raise MalformedError(f"`{key}` is not a list of {what}")
    return list(record[key])


def numbers(span: Any, count: int) -> list[int]:
    if not is_list_of(span, int) or len(span) != count:
        raise MalformedError(f"{quoted(span)} is not a span of {count} whole numbers")
    return list(span)
