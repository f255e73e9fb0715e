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
    """Return the values in a YAML file. Raise UserError if it is missing or not valid YAML.

    It is read as YAML 1.2, as DVC does. PyYAML would take the `1e-05` that `dvc exp run -S`
    writes for a string. The result is a fresh copy, which the caller may change.
    """
    try:
        return deepcopy(_parsed(path.read_bytes()))
    except FileNotFoundError:
        raise UserError(
            f"{path} does not exist. Run this in a project's folder. "
            "`entitylm init FOLDER` makes one."
        ) from None
    except (YAMLError, ValueError) as error:  # A date that does not exist gives a ValueError.
        raise UserError(f"{path} is not valid YAML: {error}") from None


# The parser is slow, and one command may ask for params.yaml many times.
@lru_cache(maxsize=16)
def _parsed(data: bytes) -> Any:
    """Return the values in the YAML text `data`. They are cached, so do not change them."""
    return YAML(typ="safe", pure=True).load(data)


def validate(schema: type[SectionT], values: object, file: str, prefix: str = "") -> SectionT:
    """Return `values` as an instance of `schema`, or raise UserError with a line per wrong key.

    Each line starts with `file`, which says where the values come from. `prefix` leads each key's
    name, as in "runs.setlm.".
    """
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise UserError(
            "\n".join(f"{file}: {problem}" for problem in _problems(schema, error, prefix))
        ) from None


def _problems(schema: type[BaseModel], error: ValidationError, prefix: str) -> Iterator[str]:
    """Yield a sentence for each key that pydantic's `error` finds fault with."""
    for problem in error.errors():
        # Pydantic adds "[key]" to the location if a mapping's key is wrong, and not its value.
        location = [str(part) for part in problem["loc"] if part != "[key]"]
        key = prefix + ".".join(location)
        if not key:
            key = "the file"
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
    """Return the schema of the nested section of `schema` that the keys in `location` lead to."""
    for part in location:
        # Any other part is the name of an entry or an index into a list, and changes no schema.
        if part in schema.model_fields:
            # The field's type is a section, or holds one, as `dict[str, Section]` does.
            annotation: Any = schema.model_fields[part].annotation
            schema = next(
                candidate
                for candidate in (*get_args(annotation), annotation)
                if isinstance(candidate, type) and issubclass(candidate, BaseModel)
            )
    return schema
