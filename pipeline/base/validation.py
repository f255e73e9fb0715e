"""Reading YAML, and checking its values with one plain line for each wrong key."""

from collections.abc import Iterator
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError

from pipeline.base.errors import UserError, quoted

SectionT = TypeVar("SectionT", bound=BaseModel)


def read_yaml(path: Path) -> Any:
    """Read YAML 1.2 as DVC does: PyYAML would take the `1e-05` that `-S` writes for a string."""
    try:
        return deepcopy(_parsed(path.read_bytes()))
    except FileNotFoundError:
        raise UserError(
            f"{path} does not exist. Run this in a project's folder. "
            "`entitylm init FOLDER` makes one."
        ) from None
    except (YAMLError, ValueError) as error:  # the latter for a date that does not exist
        raise UserError(f"{path} is not valid YAML: {error}") from None


@lru_cache(maxsize=16)  # the parser is slow, and one command may ask for params.yaml many times
def _parsed(data: bytes) -> Any:
    return YAML(typ="safe", pure=True).load(data)


def validate(schema: type[SectionT], values: object, file: str, prefix: str = "") -> SectionT:
    """Check `values`, or fail with one line per wrong key. `prefix` leads each key's name."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise UserError(
            "\n".join(f"{file}: {problem}" for problem in _problems(schema, error, prefix))
        ) from None


def _problems(schema: type[BaseModel], error: ValidationError, prefix: str) -> Iterator[str]:
    for problem in error.errors():
        location = [str(part) for part in problem["loc"] if part != "[key]"]
        key = prefix + ".".join(location) or "the file"
        if problem["type"] == "extra_forbidden":
            valid = ", ".join(_section_at(schema, location[:-1]).model_fields)
            yield f"{key} is not a setting. Valid here: {valid}."
        elif problem["type"] == "missing":
            yield f"{key} is missing."
        elif problem["type"] == "model_type":
            yield f"{key} should hold keys and values, not {quoted(problem['input'])}."
        else:
            rule = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            yield f"{key} is {quoted(problem['input'])}: {rule}."


def _section_at(schema: type[BaseModel], location: list[str]) -> type[BaseModel]:
    for part in location:
        if part in schema.model_fields:  # else an index into a list
            annotation: Any = schema.model_fields[part].annotation
            schema = next(
                candidate
                for candidate in (*get_args(annotation), annotation)
                if isinstance(candidate, type) and issubclass(candidate, BaseModel)
            )
    return schema
