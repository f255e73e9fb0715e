"""Failures that are the user's to fix, and how their messages name options.

The same option is `--text-column` on the command line and `text_column` in Python. Code that
raises an error knows options only by their keywords, and whoever called it decides how they are
spelled: keywords by default, and flags while a command runs.
"""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path

# The options that the running command or public function has, by keyword. Each maps to its flag,
# or to None if the caller is Python code. Outside both, the whole value is None.
_flags: ContextVar[Mapping[str, str | None] | None] = ContextVar("flags", default=None)


class UserError(Exception):
    """A failure that the user can mend. The command line prints it without a traceback.

    The message names the cause. `remedies` maps the keyword of each option that would help to
    what that option does, as in `{"plain": "reads it as prose"}`. Each becomes a sentence at the
    message's end, unless the running command or function has no such option.
    """

    exit_code = 1

    def __init__(self, message: str, remedies: Mapping[str, str] | None = None) -> None:
        self.remedies = dict(remedies or {})
        advice = [
            f"{option(keyword)} {effect}."
            for keyword, effect in self.remedies.items()
            if has_option(keyword)
        ]
        super().__init__(" ".join([message, *advice]))


class CorpusUnavailableError(UserError):
    """No cache, mirror or origin has the corpus. The Makefile reacts to this exit code."""

    exit_code = 69  # EX_UNAVAILABLE


class InputError(UserError):
    """A fault in an input file. `line` counts from 1, and is None if the whole file is at fault."""

    def __init__(
        self,
        path: Path,
        line: int | None,
        cause: str,
        way_out: str = "",
        remedies: Mapping[str, str] | None = None,
    ) -> None:
        self.path, self.line, self.cause, self.way_out = path, line, cause, way_out
        place = f"{path}:{line}" if line else str(path)
        super().__init__(f"{place}: {cause}. {way_out}".rstrip(), remedies)


@contextmanager
def options_spelled_as(flags: Mapping[str, str | None]) -> Iterator[None]:
    """Make error messages inside the `with` block name options as a command's flags.

    `flags` maps Python keywords to flags, as in `{"unit": "--unit"}`. A flag that turns `keyword`
    off goes under `no_keyword`. None leaves a keyword as it is.
    """
    token = _flags.set(flags)
    try:
        yield
    finally:
        _flags.reset(token)


def offering_keywords(keywords: Iterable[str]) -> AbstractContextManager[None]:
    """Return a context in which error messages suggest only these keyword arguments as remedies.

    They are those of the Python function that the user called. If a command or another such
    function called it instead, the caller's options stay in force, since those are the ones that
    the user can change.
    """
    if _flags.get() is not None:
        return nullcontext()
    return options_spelled_as(dict.fromkeys(keywords))


def has_option(keyword: str) -> bool:
    """Return whether the running command or function has this option, and True if none runs."""
    flags = _flags.get()
    return flags is None or keyword in flags


def option(keyword: str, value: object = None) -> str:
    """Return an option as the caller would write it, for use inside a message.

    `option("unit", "region")` is `unit='region'` in Python and `--unit region` in a command. For
    True and False, a command has only a flag, such as `--plain` or `--no-start-token`.
    """
    flags = _flags.get() or {}
    flag = flags.get(keyword)
    if flag is None:
        return f"`{keyword}`" if value is None else f"`{keyword}={value!r}`"
    if value is False:
        return flags.get(f"no_{keyword}") or flag
    if value is None or value is True:
        return flag
    return f"{flag} {shlex.quote(str(value))}"


def quoted(text: object) -> str:
    """Return a short, escaped excerpt of a user's text, for a message."""
    shown = repr(text)
    return shown if len(shown) <= 60 else f"{shown[:57]}..."


def called(name: str | int) -> str:
    """Return how a message refers to a text: by its quoted name, or as "item 3" if numbered."""
    return f"item {name}" if isinstance(name, int) else quoted(name)
