"""Checking the values of a JSON record."""

from typing import Any

from pipeline.base.errors import quoted
from pipeline.corpus.readers.blocks import DocumentError


class MalformedError(DocumentError):
    def __init__(self, cause: str, line: int | None = None) -> None:
        expected = '{"sentences": [[word]], "clusters": [[[first, last]]]}'
        super().__init__(line, cause, f"Expected is one {expected} a line.")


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
