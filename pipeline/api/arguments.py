"""What all exported functions do with their arguments: document them, and check them."""

import difflib
import inspect
import textwrap
from collections.abc import Callable
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import ParamSpec, TypeVar

from pipeline.base.errors import UserError, offering_keywords, option, quoted
from pipeline.inputs.options import INPUT_KEYWORDS

NameOrFolder = str | PathLike[str]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def exported(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Return `function` wrapped for the public API, with clearer errors and a fuller help text.

    An unknown keyword raises a TypeError that names the nearest known one, and other errors advise
    only keywords that it has. If it takes `**input_keywords`, the options for reading an input such
    as `text_column` and `encoding`, then its signature and its docstring list each of those.
    """
    signature, docstring = inspect.signature(function), inspect.getdoc(function) or ""
    if "input_keywords" in signature.parameters:
        signature = _with_input_keywords(signature)
        docstring = docstring.replace("\nReturns:", f"\n{_input_help()}\n\nReturns:")
    keywords = list(signature.parameters)

    @wraps(function)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        for keyword in kwargs:
            if keyword not in keywords:
                raise _unknown_keyword(function.__name__, keyword, keywords)
        with offering_keywords(keywords):
            return function(*args, **kwargs)

    call.__doc__ = docstring
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def _with_input_keywords(signature: inspect.Signature) -> inspect.Signature:
    """Return `signature` with its last parameter, `**input_keywords`, spelled out.

    Each option for reading an input, such as `text_column` or `encoding`, becomes a keyword-only
    parameter with its type and default.
    """
    *named, _ = signature.parameters.values()
    spelled_out = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=keyword.default, annotation=keyword.type
        )
        for name, keyword in INPUT_KEYWORDS.items()
    ]
    return signature.replace(parameters=[*named, *spelled_out])


def _input_help() -> str:
    """Return a docstring section on the keywords for reading an input, such as `encoding`."""
    entries = (
        textwrap.fill(
            f"{name}: {keyword.help}", 96, initial_indent="    ", subsequent_indent=" " * 8
        )
        for name, keyword in INPUT_KEYWORDS.items()
    )
    heading = "Keywords that say how to read the input (an item is a text that stands by itself):"
    return "\n".join([heading, *entries])


def _unknown_keyword(function: str, keyword: str, known: list[str]) -> TypeError:
    """Return a TypeError for a `keyword` that the function named `function` does not take.

    Its message suggests the nearest of the `known` keywords, or lists them all if none is near.
    """
    nearest = difflib.get_close_matches(keyword, known, n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"It takes {', '.join(known)}."
    return TypeError(f"{function}() got an unexpected keyword argument {keyword!r}. {advice}")


def as_path(value: object, keyword: str) -> Path:
    """Return `value` as a Path, or raise a UserError that names the argument `keyword`."""
    if not isinstance(value, str | PathLike):
        raise UserError(f"{option(keyword)} takes a str or a Path, not {quoted(value)}.")
    return Path(value)


def as_path_or_none(value: object, keyword: str) -> Path | None:
    """Return `value` as a Path, or None for None. A UserError names the argument `keyword`."""
    return None if value is None else as_path(value, keyword)
