"""A command's process starts and ends quickly, and loses nothing by it."""

import gc
import json
import subprocess
import sys

import pytest

from pipeline.base import process
from pipeline.bench import commands
from pipeline.text import splitting
from tests.helpers import ROOT, cli, environment

PROGRAM = """
import atexit, sys, tempfile, threading, time
from pipeline.base.process import run_command

class Noisy:
    def __del__(self, write=sys.stdout.write):
        write(" teardown")

def command():
    global folder, noisy
    folder, noisy = tempfile.TemporaryDirectory(dir=sys.argv[1]), Noisy()
    atexit.register(print, " handler", end="")
    threading.Timer(0.2, print, [" thread"], {{"end": ""}}).start()
    print("output", end="")
    {ending}

run_command(command)
"""


def python(program, *arguments, stdout=subprocess.PIPE):
    """Return the result of a program whose output is buffered, as a user's is in a pipe."""
    return subprocess.run(
        [sys.executable, "-c", program, *arguments],
        cwd=ROOT,
        env=environment(PYTHONUNBUFFERED=""),
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.parametrize(
    ("ending", "exit_code", "message"),
    [
        ("pass", 0, ""),
        ("sys.exit()", 0, ""),
        ("sys.exit(69)", 69, ""),
        ("sys.exit('Error: no')", 1, "Error: no"),
        ("1 / 0", 1, "ZeroDivisionError"),
    ],
)
def test_only_the_teardown_is_skipped(tmp_path, ending, exit_code, message):
    result = python(PROGRAM.format(ending=ending), tmp_path)
    assert result.returncode == exit_code
    assert message in result.stderr
    assert result.stdout.startswith("output thread handler")
    assert message or "teardown" not in result.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="It needs /dev/full.")
def test_output_that_cannot_be_written_is_a_failure(tmp_path):
    with open("/dev/full", "w") as full_disk:  # noqa: PTH123
        assert python(PROGRAM.format(ending="pass"), tmp_path, stdout=full_disk).returncode


def test_garbage_is_still_collected_after_imports():
    program = """
import gc, sys, types, weakref
from pipeline.base.process import spare_imports_from_collection
spare_imports_from_collection()
sys.modules.update({f"library{number}": types.ModuleType("") for number in range(500)})
heap = [[] for _ in range(500_000)]
cycle = types.ModuleType("")
cycle.itself, reference = cycle, weakref.ref(cycle)
del cycle
heap = [heap, [[] for _ in range(500_000)]]
print(gc.get_freeze_count() > 0, reference())
"""
    assert python(program).stdout.split() == ["True", "None"]


def test_a_command_that_is_called_from_python_leaves_the_process_alone(tmp_path):
    before = gc.get_threshold(), len(gc.callbacks), gc.get_freeze_count()
    cli(tmp_path, "inspect", "missing", fails=True)
    assert (gc.get_threshold(), len(gc.callbacks), gc.get_freeze_count()) == before
    assert not process.is_ours()


def test_a_simple_sentence_is_split_without_spacy():
    program = """
import sys, types
from pipeline.text.splitting import split_text
sentences = split_text("Well, who left? Mary left.", types.SimpleNamespace(splits_hyphens=True))
print(*map(len, sentences), "spacy" in sys.modules)
"""
    assert python(program).stdout.split() == ["5", "3", "False"]


@pytest.mark.parametrize("split_hyphens", [False, True])
def test_simple_stretches_are_split_as_spacy_would(split_hyphens):
    tokenizer = splitting._english_tokenizer(split_hyphens)
    stems = {form.strip(".") for form in tokenizer.rules} | {"ferry", "km", "www", "http"}
    for stem in filter(str.isalpha, stems):
        for letters in (stem, stem.lower(), stem.upper(), stem.title()):
            for stretch in (letters, *(letters + mark for mark in ".,;?!")):
                expected = [token.idx for token in tokenizer(stretch)]
                assert splitting._word_starts(stretch, split_hyphens) == expected, stretch
    assert {mark for mark in splitting._terminators() if mark.isascii()} == set(".?!")


@pytest.mark.skipif(sys.platform != "linux", reason="The benchmark needs Linux.")
def test_the_benchmark_of_commands_gives_every_row(tmp_path, monkeypatch):
    # Both versions are a stand-in, which fails if a run finds the cache of an earlier one.
    package = tmp_path / "other/pipeline"
    resolver = package / "coref/shipped/litbank/resolver.json"
    resolver.parent.mkdir(parents=True)
    resolver.write_text('{"settings": {"encoder": {"name": "some/encoder"}}}')
    (package / "__init__.py").touch()
    (package / "__main__.py").write_text(
        "import os\ndef main(): os.mkdir(os.environ['ENTITYLM_CACHE'] + '/offers')"
    )
    (tmp_path / "other/pyproject.toml").write_text(
        '[project.scripts]\nentitylm = "pipeline.__main__:main"'
    )
    (tmp_path / "novel.txt").write_text("Mary left.")
    monkeypatch.setattr(commands, "PACKAGE", package)
    monkeypatch.setattr(commands, "_BARE_SCRIPT", "pass")

    def bench(*arguments, fails=False):
        return cli(tmp_path, "bench", "commands", *arguments, "--rounds", 1, fails=fails)

    figures = json.loads(bench("other", "novel.txt", "--json").stdout)
    assert list(figures) == ["score", "next", "annotate", "novel", "memory"]
    assert all(row["vs_other"] > 0 for row in figures.values())
    assert bench("other", "--row", "next").stdout.count("vs_bare_script") == 1
    assert not list(package.rglob("*.pyc"))
    assert "needs a text file" in bench("other", fails=True).stderr
    assert "is no checkout" in bench("novel.txt", "novel.txt", fails=True).stderr
    monkeypatch.setattr(commands, "_BARE_SCRIPT", "raise SystemExit('No model.')")
    assert "code 1. No model." in bench("other", "--row", "score", fails=True).stderr
