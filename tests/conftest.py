import os
import re

import pytest
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # test files run side by side; set before torch loads
os.environ["DVC_NO_ANALYTICS"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"
pytest.register_assert_rewrite("tests.helpers")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SLOW_FILES = {
    "test_advice.py",
    "test_control.py",
    "test_docs.py",
    "test_dvc.py",
    "test_install.py",
    "test_study.py",
}


def pytest_make_parametrize_id(val, argname):
    """Packed bytes may hold the time, and all workers must give a test the same name."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.name in SLOW_FILES:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _isolated_from_the_user(tmp_path_factory):
    """No test sees the user's corpus cache, mirror or git settings."""
    home = tmp_path_factory.mktemp("home")
    (home / "gitconfig").write_text("[user]\nname = test\nemail = test@localhost\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENTITYLM_CACHE", str(home / "cache"))
        patch.setenv("ENTITYLM_MIRROR", str(home / "mirror"))
        patch.setenv("GIT_CONFIG_GLOBAL", str(home / "gitconfig"))
        patch.setenv("DVC_SITE_CACHE_DIR", str(home / "dvc"))
        yield


@pytest.fixture
def awkward_git(tmp_path_factory, monkeypatch):
    """Global hooks that fail, and SHA-256 for new repositories."""
    home = tmp_path_factory.mktemp("awkward")
    for name in ("pre-commit", "post-checkout", "reference-transaction"):
        (home / name).write_text("#!/bin/sh\nexit 1\n")
        (home / name).chmod(0o755)
    (home / "config").write_text(f"[core]\nhooksPath = {home}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / "config"))
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")


@pytest.fixture(scope="session")
def finished_project(tmp_path_factory):
    """Every stage, run on a few stories with two seeds. Tests must not change it."""
    from tests.helpers import PAPER_RUNS, run_all_stages, tiny_project

    changes = {
        "runs": PAPER_RUNS,
        "runs.rnn_large.batch_size": 24,
        "seeds": [1, 2],
        "train.batch_size": 2,
        "train.epochs": 4,
    }
    return run_all_stages(tiny_project(tmp_path_factory.mktemp("finished"), changes))


@pytest.fixture
def book(monkeypatch, tmp_path):
    """Takes a text for marked_books.py, and returns it plain. `reads` counts how often it
    is read.
    """
    from pipeline.coref.annotator import Annotator
    from tests.marked_books import offers_of

    monkeypatch.setenv("ENTITYLM_CACHE", str(tmp_path / "cache"))

    def plain(marked):
        def read(self, document, advance):
            plain.reads += 1
            return offers_of(marked, document)

        monkeypatch.setattr(Annotator, "_read", read)
        return re.sub(r"\[|\]\d+", "", marked)

    plain.reads = 0
    return plain
