"""This code against an earlier commit's. The two run at the same time, each on half the cores."""

import json
import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from shutil import copyfile, copytree, ignore_patterns, unpack_archive
from statistics import geometric_mean
from typing import TypeVar

import psutil

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.files import read_json, remove
from pipeline.base.git import failure, run_git
from pipeline.corpus.download import mirror_folder
from pipeline.corpus.tables import read_table
from pipeline.project.template import init_project

T = TypeVar("T")
Figures = dict[str, dict[str, float]]
FOLDER = Path(".scratch/bench-release")
_SIDES = ("before", "now")
_FILTERED_RUNS = ("yanglm", "entitynlm", "setlm")
_WORDS_TO_SCORE = 5000
_PAPERS_VOCABULARY = "11539"


def _python(project: Path, *arguments: str) -> "subprocess.Popen[str]":
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    threads = str(max(1, (psutil.cpu_count() or 1) // 2))
    own = {"PATH": path, "OMP_NUM_THREADS": threads, "PYTHONUNBUFFERED": "1"}
    return subprocess.Popen(
        [sys.executable, "-m", *arguments],
        cwd=project,
        env={**os.environ, **own, "ENTITYLM_MIRROR": str(mirror_folder().resolve())},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def _timed(project: Path, *arguments: str) -> tuple[dict[str, float], str]:
    """Its seconds, also by kind of DVC stage, and its output."""
    seconds: dict[str, float] = defaultdict(float)
    stage, lines, start = "dvc", [], time.perf_counter()
    last = start
    with _python(project, *arguments) as process:
        for line in process.stdout or ():
            lines.append(line)
            began = re.match(r"Running stage '([a-z]+)", line)
            if began or line.startswith(("Updating lock", "Generating lock")):
                seconds[stage] += time.perf_counter() - last
                stage, last = began[1] if began else "dvc", time.perf_counter()
        used = psutil.Process(process.pid).cpu_times()  # it has ended, and is not yet reaped
    if process.returncode:
        raise UserError(f"{' '.join(arguments)} failed in {project}:\n{''.join(lines[-10:])}")
    totals = {"seconds": time.perf_counter() - start, "cpu_seconds": sum(used[:4])}
    return totals | seconds, "".join(lines)


def _both(folder: Path, work: Callable[[Path], T]) -> list[T]:
    with ThreadPoolExecutor(len(_SIDES)) as pool:
        return list(pool.map(work, (folder / side for side in _SIDES)))


def _compared(before: float, now: float) -> dict[str, float]:
    return {"before": round(before, 2), "now": round(now, 2), "ratio": round(now / before, 2)}


def _projects(commit: str, name: str) -> Path:
    """Two new projects with empty caches."""
    folder, code = (FOLDER / name).resolve(), (FOLDER / name / "code").resolve()
    remove(folder)
    code.mkdir(parents=True)
    if (result := run_git(Path(), "archive", "-o", folder / "code.tar", commit)).returncode:
        raise UserError(f"This needs a clone that has the commit {commit}: {failure(result)}")
    unpack_archive(folder / "code.tar", code)
    _timed(code, "pipeline", "init", str(folder / "before"))
    init_project(folder / "now")
    copyfile(*(folder / side / layout.PARAMS for side in _SIDES))  # so that both make the same runs
    return folder


def _repro(folder: Path, name: str, total: str) -> Figures:
    before, now = (own for own, _ in _both(folder, lambda at: _timed(at, "dvc", "repro")))
    parts = (key for key in before if key in now and "seconds" not in key)
    by_stage = {f"{name}.{key}": _compared(before[key], now[key]) for key in parts}
    return {f"{name}_{total}": _compared(before[total], now[total])} | by_stage


def start_up(commit: str) -> Figures:
    folder = _projects(commit, "start-up")
    for params in (folder / side / layout.PARAMS for side in _SIDES):
        text = params.read_text().replace("ontogum.yaml", "stories.yaml")
        params.write_text(text.replace("epochs: null", "epochs: 1"))
    return _repro(folder, "stories", "cpu_seconds")


def training(commit: str) -> Figures:
    folder = _projects(commit, "training")
    figures = _training_speed(folder, "training")
    params = folder / "now" / layout.PARAMS
    setting = "\ntrain:\n  softmax_precision: bfloat16\n"
    params.write_text(params.read_text().replace("\ntrain:\n", setting))
    return figures | _training_speed(folder, "bfloat16")


def _training_speed(folder: Path, name: str) -> Figures:
    options = "bench", "--json", "--vocabulary", _PAPERS_VOCABULARY, "--rounds", "5"
    printed = _both(folder, lambda at: _timed(at, "pipeline", *options)[1])
    before, now = (json.loads(text[text.index("{") :]) for text in printed)
    figures = {}
    for run, own in now.items():
        speeds = before[run]["tokens_per_second"], own["tokens_per_second"]
        share = {"share_of_best_product": own["share_of_best_product"]}
        figures[f"{name}.{run}"] = _compared(*speeds) | share
    mean = geometric_mean(each["ratio"] for each in figures.values())
    return {f"{name}_speed": {"ratio": round(mean, 2)}} | figures


def default_run(commit: str) -> Figures:
    """The whole pipeline, its results, and then the filter on the earlier commit's models."""
    folder = _projects(commit, "default")
    figures = _repro(folder, "default", "seconds")
    before, now = _both(folder, lambda at: read_json(at / layout.REPORTS / "metrics.json"))
    for run in before:
        figures[f"ppl_marginal.{run}"] = _compared(*(m[run]["ppl_marginal"] for m in (before, now)))
    return figures | _filter(folder)


def _filter(folder: Path) -> Figures:
    words = read_table(folder / "now" / layout.CORPUS / "tokens.parquet")["word"]
    (text := folder / "text.txt").write_text(" ".join(words[:_WORDS_TO_SCORE].to_pylist()), "utf-8")
    twins = folder / "filter"
    for side in _SIDES:
        copytree(folder / side, twins / side, ignore=ignore_patterns(".git", ".dvc"))
    copytree(twins / "before" / layout.MODELS, twins / "now" / layout.MODELS, dirs_exist_ok=True)

    def seconds(project: Path) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for run in _FILTERED_RUNS:
            score = (
                "score",
                str(layout.model_folder(run, 1)),
                str(text),
                "--force",
                "--out",
                "w.csv",
            )
            commands = {"evaluate": ("evaluate", run, "1"), "score": score}
            if project.name == "now":  # by default it runs the filter four times, for an error bar
                commands["score_once"] = *score, "--repeats", "1"
            for name, command in commands.items():
                totals[name] += _timed(project, "pipeline", *command)[0]["cpu_seconds"]
        return totals

    before, now = _both(twins, seconds)
    return {
        f"filter_{name}_cpu_seconds": _compared(before[name.removesuffix("_once")], own)
        for name, own in now.items()
    }


SUITES = {"start-up": start_up, "training": training, "default": default_run}
