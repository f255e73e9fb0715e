"""A folder of pipeline/ imports only from those above it."""

import re

import pytest

from pipeline.cli.stages import COMMANDS
from pipeline.project.code_digest import PACKAGE, imported_files, stage_files, training_files
from tests.helpers import MODELS, small_run

FLOW = [
    "corpus",
    "tokens",
    "backbones",
    "models",
    "inference",
    "training",
    "coref",
    "report",
    "study",
    "use",
    "tasks",
    "bench",
    "cli",
]


def folders_imported_by(folder):
    files = imported_files((PACKAGE / folder).rglob("*.py"))
    return {file.relative_to(PACKAGE).parts[0] for file in files if file.parent != PACKAGE}


def test_every_folder_of_code_has_its_place():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(FLOW)


@pytest.mark.parametrize("folder", FLOW)
def test_imports_flow_one_way(folder):
    assert folders_imported_by(folder) <= set(FLOW[: FLOW.index(folder) + 1])


def test_no_default_stage_imports_transformers():
    runs = [small_run(name) for name in MODELS]
    files = set().union(*(stage_files(each.name) for each in COMMANDS), *map(training_files, runs))
    assert [
        file for file in files if re.search("(import|from) transformers", file.read_text())
    ] == []


def test_using_a_model_does_not_pass_through_training():
    assert "inference" in folders_imported_by("use")
    assert "training" not in folders_imported_by("use")
