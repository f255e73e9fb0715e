"""Modules that have moved since a release. Their old names still import them."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    f"pipeline.{old}": f"pipeline.{new}"
    for old, new in {
        "corpus.encoding": "tokens.encoding",
        "corpus.vectors": "tokens.vectors",
        "corpus.vocabulary": "tokens.words",
        "evaluation": "inference",
        "evaluation.evaluate": "inference.evaluate",
        "evaluation.greedy": "inference.greedy",
        "evaluation.marginal": "inference.marginal",
        "evaluation.stepping": "inference.stepping",
        "training.gold": "inference.gold",
        "training.model_folder": "inference.model_folder",
        "training.runtime": "inference.runtime",
        "use.sampling": "inference.sampling",
    }.items()
}


class OldNames:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self: Any, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
