"""The benchmark of whole commands, from start to exit, against those of another checkout.

A *checkout* is a folder that holds a version of the package `pipeline`. Each command is started as
that version's `entitylm` would be, on the CPU, and with an empty cache of annotations. Both
versions run from compiled copies, as they would once installed, so nothing is written to either.

A *bare script* loads the same model with transformers alone, and runs it once.

It needs Linux, to keep a process to some of the cores.
"""

import compileall
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.base.errors import UserError, option
from pipeline.base.files import read_json
from pipeline.base.snapshot import PACKAGE
from pipeline.bench.measuring import BenchmarkFigures, median_ratio

log = logging.getLogger(__name__)

_SENTENCE = "Mary called John because she was late."
_PREFIX = "[Mary]1 called [John]2 because"
_OUR_ENTRY_POINT = "pipeline.__main__:main"
# These would override the number of threads, which is to follow from the cores that a run gets.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")
_BARE_SCRIPT = """
import sys, torch, transformers
auto_class, name, text = sys.argv[1:]
name, _, revision = name.partition("@")
options = {"revision": revision or None}
tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
network = getattr(transformers, auto_class).from_pretrained(name, dtype=torch.float32, **options)
with torch.no_grad():
    print(network(**tokenizer(text, return_tensors="pt"))[0].sum())
"""


class _Launch(NamedTuple):
    """One way to start a process."""

    folder: Path  # The folder from which Python imports `pipeline`.
    arguments: Sequence[str]  # The arguments of Python.
    cores: int = 1


class _Costs(NamedTuple):
    """What a process and its children used. Each array has a number for each round."""

    cpu_seconds: np.ndarray
    wall_seconds: np.ndarray
    peak_memory_mb: np.ndarray  # That of the largest process, in units of 2^20 bytes.


class _Version(NamedTuple):
    """A compiled copy of a checkout's package."""

    folder: Path
    entry_point: str  # What its `entitylm` calls, as "module:function".

    def command(self, *arguments: object, cores: int = 1) -> _Launch:
        """Return the import folder, Python arguments and core count that run `entitylm ARGUMENTS`.

        They start this copy of the package, on the CPU. Nothing is run yet.
        """
        module, _, function = self.entry_point.partition(":")
        script = f"import sys; from {module} import {function}; sys.exit({function}())"
        return _Launch(self.folder, ["-c", script, *map(str, arguments), "--device", "cpu"], cores)


def measure(
    checkout: Path,
    novel: Path | None,
    rows: Sequence[str],
    rounds: int,
    model: str,
    large_model: str,
) -> Iterator[BenchmarkFigures]:
    """Time whole commands against the version in `checkout`, and yield `{row: {figure: number}}`.

    The rows "score", "next" and "annotate" run that command on one sentence, the first two with
    `model`. "novel" annotates the file `novel`, and "memory" scores with `large_model` in bfloat16.
    The figures are seconds or peak megabytes, as medians over `rounds`. Each `vs_` figure is our
    cost as a share of another's, so lower is better.
    """
    if sys.platform != "linux":
        raise UserError("This benchmark needs Linux, to keep a process to one core.")
    if "novel" in rows and not (novel and novel.is_file()):
        raise UserError(
            f"The row `novel` needs a text file. Give one, or choose rows with {option('row')}."
        )
    their_entry_point = _entry_point(checkout)
    with tempfile.TemporaryDirectory() as scratch_name:
        scratch = Path(scratch_name)
        ours = _Version(_compiled_copy(PACKAGE, scratch / "ours"), _OUR_ENTRY_POINT)
        their_copy = _compiled_copy(checkout / "pipeline", scratch / "theirs")
        theirs = _Version(their_copy, their_entry_point)
        sentence = scratch / "sentence.txt"
        sentence.write_text(_SENTENCE)

        for row in rows:
            if row == "memory":
                figures = _peak_memory(ours, theirs, large_model, sentence, rounds)
            elif row == "novel":
                assert novel is not None
                figures = _novel(ours, theirs, novel.resolve(), sentence, rounds)
            else:
                figures = _one_sentence(ours, theirs, row, model, sentence, rounds)
            yield {row: figures}


def _entry_point(checkout: Path) -> str:
    """Return the "module:function" that a checkout's `entitylm` calls, or raise UserError."""
    try:
        project = tomllib.loads((checkout / "pyproject.toml").read_text("utf-8"))["project"]
        return project["scripts"]["entitylm"]
    except (OSError, KeyError, ValueError):
        raise UserError(
            f"{checkout} is no checkout of entitylm. Make one with `git worktree add`."
        ) from None


def _compiled_copy(package: Path, folder: Path) -> Path:
    """Return `folder`, after copying `package` into it and compiling that copy to bytecode."""
    shutil.copytree(package, folder / "pipeline", ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(folder, quiet=1)
    return folder


# The rows


def _one_sentence(
    ours: _Version, theirs: _Version, command: str, model: str, sentence: Path, rounds: int
) -> dict[str, float]:
    """Return the median `cpu_seconds` that a command takes for one sentence on one core.

    `vs_other` divides our time by that of the version `theirs`, and `vs_bare_script` by that of a
    script that only loads the same network with transformers and runs it once.
    """
    arguments: list[object]
    if command == "annotate":
        arguments = ["annotate", "builtin", sentence]
        resolver = read_json(PACKAGE / "coref/shipped/litbank/resolver.json")
        bare_arguments = ["AutoModel", resolver["settings"]["encoder"]["name"]]
    else:
        arguments = [command, model, sentence if command == "score" else _PREFIX]
        bare_arguments = ["AutoModelForCausalLM", model.partition(":")[2]]
    launches = {
        "ours": ours.command(*arguments),
        "other": theirs.command(*arguments),
        "bare": _Launch(sentence.parent, ["-c", _BARE_SCRIPT, *bare_arguments, _SENTENCE]),
    }
    _run(launches["ours"])  # This downloads the model, and brings the libraries into memory.
    costs = _launch_in_turns(launches, rounds)
    return {
        "cpu_seconds": _median(costs["ours"].cpu_seconds),
        "vs_other": median_ratio(costs["ours"].cpu_seconds, costs["other"].cpu_seconds),
        "vs_bare_script": median_ratio(costs["ours"].cpu_seconds, costs["bare"].cpu_seconds),
    }


def _novel(
    ours: _Version, theirs: _Version, novel: Path, sentence: Path, rounds: int
) -> dict[str, float]:
    """Return the median `cpu_seconds` of annotating `novel` on one core.

    `vs_other` divides our time by that of the version `theirs`. If there are two cores, it adds the
    wall time on both, and its ratio to our own on one.
    """
    launches = {
        "ours": ours.command("annotate", "builtin", novel),
        "other": theirs.command("annotate", "builtin", novel),
    }
    if len(os.sched_getaffinity(0)) > 1:
        launches["two cores"] = ours.command("annotate", "builtin", novel, cores=2)
    _run(ours.command("annotate", "builtin", sentence))  # This downloads the encoder.
    costs = _launch_in_turns(launches, rounds)
    one_core = costs["ours"]
    figures = {
        "cpu_seconds": _median(one_core.cpu_seconds),
        "vs_other": median_ratio(one_core.cpu_seconds, costs["other"].cpu_seconds),
    }
    if two_cores := costs.get("two cores"):
        figures["wall_seconds_on_two_cores"] = _median(two_cores.wall_seconds)
        figures["vs_one_core"] = median_ratio(two_cores.wall_seconds, one_core.wall_seconds)
    return figures


def _peak_memory(
    ours: _Version, theirs: _Version, model: str, sentence: Path, rounds: int
) -> dict[str, float]:
    """Return the `peak_memory_mb` of `score` in bfloat16 on one sentence.

    `vs_other` divides it by that of the version `theirs`.
    """
    arguments = ("score", model, sentence, "--precision", "bfloat16")
    launches = {"ours": ours.command(*arguments), "other": theirs.command(*arguments)}
    _run(launches["ours"])  # This downloads the model.
    costs = _launch_in_turns(launches, rounds)
    return {
        "peak_memory_mb": round(_median(costs["ours"].peak_memory_mb)),
        "vs_other": median_ratio(costs["ours"].peak_memory_mb, costs["other"].peak_memory_mb),
    }


def _median(values: np.ndarray) -> float:
    """Return the median of the rounds' values, to one decimal."""
    return round(float(np.median(values)), 1)


# Running processes


def _launch_in_turns(launches: Mapping[str, _Launch], rounds: int) -> dict[str, _Costs]:
    """Run the processes in turn, `rounds` times, and return by name what each used in each round.

    That is its CPU seconds, wall seconds and peak megabytes.
    """
    runs: dict[str, list[tuple[float, float, float]]] = {name: [] for name in launches}
    for _ in range(rounds):
        for name, launch in launches.items():
            runs[name].append(_run(launch))
            log.info("%s: %.1f s of CPU time, %.1f s of wall time, %d MB", name, *runs[name][-1])
    return {name: _Costs(*np.transpose(costs)) for name, costs in runs.items()}


def _run(launch: _Launch) -> tuple[float, float, float]:
    """Return the CPU seconds, wall seconds and peak megabytes of one run, or raise UserError."""
    environment = {
        name: value for name, value in os.environ.items() if name not in _THREAD_VARIABLES
    }
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile() as messages:
        environment |= {"ENTITYLM_CACHE": cache, "PYTHONPATH": str(launch.folder)}
        start = time.perf_counter()
        with _on_cores(launch.cores):
            # -P keeps Python from importing a `pipeline` in the working folder.
            child = subprocess.Popen(
                [sys.executable, "-P", *launch.arguments],
                env=environment,
                stdout=subprocess.DEVNULL,
                stderr=messages,
            )
        # Unlike Popen's own `wait`, this also tells what the process and its children used.
        _, status, usage = os.wait4(child.pid, 0)
        wall_seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            messages.seek(0)
            last_line = messages.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise UserError(f"A timed command ended with code {child.returncode}. {last_line}")
    return usage.ru_utime + usage.ru_stime, wall_seconds, usage.ru_maxrss / 1024


@contextmanager
def _on_cores(count: int) -> Iterator[None]:
    """Keep the processes that start within the block to `count` of this process's cores."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
