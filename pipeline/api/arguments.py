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
    """Return `function` as users call it.

    A keyword that it lacks raises a TypeError that names the nearest one, and its errors advise
    only keywords that it has. If it takes `**input_keywords`, then its signature and its docstring
    list each of those.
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
    """Return `signature` with each input keyword in place of its last parameter."""
    *named, _ = signature.parameters.values()
    spelled_out = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=keyword.default, annotation=keyword.type
        )
        for name, keyword in INPUT_KEYWORDS.items()
    ]
    return signature.replace(parameters=[*named, *spelled_out])


def _input_help() -> str:
    """Return the section of a docstring that explains the input keywords."""
    entries = (
        textwrap.fill(
            f"{name}: {keyword.help}", 96, initial_indent="    ", subsequent_indent=" " * 8
        )
        for name, keyword in INPUT_KEYWORDS.items()
    )
    heading = "Keywords that say how to read the input (an item is a text that stands by itself):"
    return "\n".join([heading, *entries])


def _unknown_keyword(function: str, keyword: str, known: list[str]) -> TypeError:
    """Return the error for a keyword that the function of this name does not take."""
    nearest = difflib.get_close_matches(keyword, known, n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"It takes {', '.join(known)}."
    return TypeError(f"{function}() got an unexpected keyword argument {keyword!r}. {advice}")


def as_path(value: object, keyword: str) -> Path:
    """Return the argument `keyword` as a Path. Raise UserError if its `value` cannot be one."""
    if not isinstance(value, str | PathLike):
        raise UserError(f"{option(keyword)} takes a str or a Path, not {quoted(value)}.")
    return Path(value)


def as_path_or_none(value: object, keyword: str) -> Path | None:
    """Return None if the argument `keyword` was left out, and otherwise what `as_path` returns."""
    return None if value is None else as_path(value, keyword)
