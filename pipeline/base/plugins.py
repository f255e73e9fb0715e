"""Finding a plugin: a model, a backbone or a task, which is known by the name of its file."""

import importlib
from pathlib import Path
from typing import Any

from pipeline.base.errors import UserError, quoted


def names_in(folder: str) -> list[str]:
    """Return the sorted names of the modules in pipeline/FOLDER that do not start with `_`."""
    files = (Path(__file__).parents[1] / folder).glob("[!_.]*.py")
    return sorted(file.stem for file in files)


def find_class(folder: str, name: object, what: str, class_name: str, base: type) -> Any:
    """Import pipeline/FOLDER/NAME.py, and return its class `class_name`, a subclass of `base`.

    Raise UserError if there is no such file or class. `what` says in that message what was
    sought, as in "a backbone".
    """
    if name not in names_in(folder):
        raise UserError(
            f"{quoted(name)} is not {what}. Valid: {', '.join(names_in(folder))}. For one of "
            "your project's own, run `python -m pipeline` there in place of `entitylm`."
        )
    module = importlib.import_module(f"pipeline.{folder}.{name}")
    plugin_class = getattr(module, class_name, None)
    if not (isinstance(plugin_class, type) and issubclass(plugin_class, base)):
        raise UserError(
            f"pipeline/{folder}/{name}.py has no {base.__name__} subclass named {class_name}."
        )
    return plugin_class
