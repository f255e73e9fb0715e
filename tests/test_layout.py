"""A folder of pipeline/ imports only from those above it, and no files import each other."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from pipeline.base.snapshot import PACKAGE
from tests.helpers import ALL_RUNS, MODELS, ROOT, shell

FLOW = [
    *("base", "config.py", "project", "text", "corpus", "inputs", "tokens", "measures"),
    *("kernels", "backbones", "models", "inference", "wordings", "training", "coref"),
    *("scoring", "report", "tasks", "study", "stages", "api", "bench", "cli"),
]


def _imports(path):
    """The package's files that `path` names anywhere, for types alone too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pipeline"):
            module = PACKAGE.parent.joinpath(*node.module.split("."))
            for alias in node.names:
                places = [module / f"{alias.name}.py", module / alias.name / "__init__.py"]
                places += [module.with_suffix(".py"), module / "__init__.py"]
                yield next(place for place in places if place.is_file())


def _layer(path):
    return path.relative_to(PACKAGE).parts[0]


GRAPH = {path: set(_imports(path)) for path in PACKAGE.rglob("*.py") if _layer(path) in FLOW}


def test_every_folder_of_code_has_its_place():
    folders = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert folders == set(FLOW) - {"config.py"}


def test_imports_flow_one_way():
    upward = [
        f"{path.relative_to(PACKAGE)} imports {other.relative_to(PACKAGE)}"
        for path, others in GRAPH.items()
        for other in others
        if _layer(other) not in FLOW[: FLOW.index(_layer(path)) + 1]
    ]
    assert upward == []


def test_there_is_no_import_circle():
    assert set(TopologicalSorter(GRAPH).static_order()) >= set(GRAPH)


def test_only_load_model_knows_the_hub_prefix():
    knowing = [path for path in GRAPH if re.search("""["']hf:["']""", path.read_text())]
    assert knowing == [PACKAGE / "api/models.py"]


@pytest.mark.slow
def test_no_default_stage_or_model_loads_transformers():
    stages = "fetch parse vocab configure side_by_side train evaluate continuations tables page"
    modules = [f"stages.{name}" for name in stages.split()]
    modules += ["backbones.lstm", *(f"models.{ALL_RUNS[name]['kind']}" for name in MODELS)]
    imports = "".join(f"import pipeline.{module}; " for module in modules)
    program = f"import sys; {imports}print('transformers' in sys.modules)"
    assert shell(ROOT, "python", "-c", program).stdout.strip() == "False"
