"""Fetching a published corpus from the cache, a mirror or a local git repository."""

import json
import shutil

import pytest
from ruamel.yaml import YAML

from pipeline.base.files import tree_digest
from pipeline.corpus.sources import KNOWN_SOURCES, load_source
from tests.corpus.writers import conllu, story, write
from tests.helpers import cli, shell, tiny_project

FILES = {
    "splits.md": "## dev\n  * b\n## test\n  * c\n## test2\n  * z\n## train\n  * a\n  * masked\n",
    **{f"docs/{name}.conllu": conllu(name, story(name)) for name in "abc"},
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Return a project whose corpus is in a local repository with commits after the pinned one."""
    origin, expected = tmp_path / "origin", tmp_path / "expected"
    for name, text in FILES.items():
        write(origin / "v1" / name, text)
        write(expected / "demo" / name, text)
    write(origin / "v1/docs/masked.conllu", "left out")
    shell(tmp_path, "git", "init", origin)
    for message in ("pinned", "later"):
        shell(origin, "git", "add", ".")
        shell(origin, "git", "commit", "-m", message)
        write(origin / "v1/docs/a.conllu", "changed")
    repository = {
        "folder": "demo",
        "origin": str(origin),
        "commit": shell(origin, "git", "rev-parse", "HEAD~1").stdout.strip(),
        "root": "v1",
        "include": ["splits.md", "docs/*.conllu"],
        "exclude": ["docs/masked*"],
    }
    source = {
        "name": "Demo",
        "credit": "",
        "repositories": [repository],
        "digest": tree_digest(expected, (expected / "demo" / name for name in FILES)),
        "splits": {split: f"demo/splits.md#{split}" for split in ("train", "dev", "test")},
    }
    folder = tiny_project(tmp_path / "project", {"corpus.source": "demo.yaml"})
    YAML().dump(source, folder / "demo.yaml")
    monkeypatch.setenv("ENTITYLM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("ENTITYLM_MIRROR", str(tmp_path / "mirror"))
    return folder


def fetched_splits(project):
    """Return each fetched file's split by its name, after checking one file's content."""
    manifest = json.loads((project / "data/source/manifest.json").read_text())
    assert (project / "data/source/demo/docs/a.conllu").read_bytes() == FILES[
        "docs/a.conllu"
    ].encode()
    return {file["name"].removeprefix("demo/docs/"): file["split"] for file in manifest["files"]}


def test_git_brings_the_pinned_commit_and_then_the_cache_serves(project, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "GIT_CONFIG_GLOBAL", str(write(tmp_path / "config", "[core]\nautocrlf = true\n"))
    )
    assert "from the origin" in cli(project, "fetch").stderr
    assert fetched_splits(project) == {"a.conllu": "train", "b.conllu": "dev", "c.conllu": "test"}
    shutil.rmtree(tmp_path / "origin")
    shutil.rmtree(project / "data")
    assert not cli(project, "fetch").stderr
    assert len(fetched_splits(project)) == 3


def test_the_users_hooks_and_hash_do_not_stop_a_fetch(project, awkward_git):
    assert "from the origin" in cli(project, "fetch").stderr


def test_a_failed_fetch_gives_gits_error_and_not_its_warning(project):
    source = YAML().load(project / "demo.yaml")
    source["repositories"][0]["commit"] = "a" * 40
    YAML().dump(source, project / "demo.yaml")
    message = cli(project, "fetch", fails=True).stderr
    assert "not our ref" in message
    assert "warning" not in message


def test_the_mirror_comes_before_the_origin_and_mends_a_damaged_cache(project, tmp_path):
    shutil.copytree(tmp_path / "expected", tmp_path / "mirror")
    assert "from the mirror" in cli(project, "fetch").stderr
    next((tmp_path / "cache").rglob("a.conllu")).write_text("damaged")
    assert "from the mirror" in cli(project, "fetch").stderr
    assert len(fetched_splits(project)) == 3


def test_a_mirror_with_other_content_is_passed_over(project, tmp_path):
    shutil.copytree(tmp_path / "expected", tmp_path / "mirror")
    write(tmp_path / "mirror/demo/docs/a.conllu", "other")
    assert "from the origin" in cli(project, "fetch").stderr
    assert len(fetched_splits(project)) == 3


def test_when_no_place_has_it_the_ways_out_are_named_and_nothing_is_left(project, tmp_path):
    shutil.rmtree(tmp_path / "origin")
    write(tmp_path / "mirror/demo/docs/a.conllu", "half a corpus")
    result = cli(project, "fetch", fails=True)
    assert result.exit_code == 69
    assert all(
        part in result.stderr
        for part in ("digest", "ENTITYLM_MIRROR", "stories.yaml", "corpus.source=")
    )
    assert not [*(tmp_path / "cache").iterdir(), *(project / "data").iterdir()]


def test_the_shipped_sources_are_valid():
    names = {load_source(path).name for path in KNOWN_SOURCES.glob("*.yaml")}
    assert names >= {"OntoGUM", "LitBank", "Stories"}
