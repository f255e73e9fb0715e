"""Finding a model or a backbone by the name of its file."""

import importlib
from pathlib import Path
from typing import Any

from pipeline.base.errors import UserError, quoted


def names_in(folder: str) -> list[str]:
    return sorted(path.stem for path in (Path(__file__).parents[1] / folder).glob("[!_.]*.py"))


def find_class(folder: str, name: object, what: str, class_name: str, base: type) -> Any:
    if name not in names_in(folder):
        raise UserError(
            f"{quoted(name)} is not {what}. Valid: {', '.join(names_in(folder))}. For one of "
            "your project's own, run `python -m pipeline` there in place of `entitylm`."
        )
    found = getattr(importlib.import_module(f"pipeline.{folder}.{name}"), class_name, None)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(
            f"pipeline/{folder}/{name}.py has no {base.__name__} subclass named {class_name}."
        )
    return found
