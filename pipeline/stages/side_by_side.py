"""Do the work of the train and evaluate stages that DVC is about to run, on all cores.

One queue holds all runs and seeds, so a core idles only at its very end. Without this stage, each
of the others does its own work, to the same bytes.
"""

import gc
import logging
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import psutil
import torch
from dvc.exceptions import DvcException
from dvc.repo import Repo, lock_repo
from dvc.stage.cache import RunCacheNotFoundError

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.files import write_text
from pipeline.base.snapshot import Snapshot, current_snapshot, use_snapshot
from pipeline.base.waiting import yield_to_other_work
from pipeline.config import EvaluateParams, RunSettings
from pipeline.corpus.tables import word_count
from pipeline.inference.runtime import own_models_device
from pipeline.stages._device import threads_for
from pipeline.stages._project import project_params
from pipeline.stages._ready import is_ready, make_ready, ready_model, ready_scores
from pipeline.stages.evaluate import evaluate_seed
from pipeline.stages.train import train_seed
from pipeline.tokens.words import Vocabulary

# MERGED: Running jobs in processes side by side, as many as the cores and the memory allow.
log = logging.getLogger(__name__)

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")  # psutil sees only the host's memory


@dataclass(frozen=True)
class Job:
    name: str
    work: Callable[[], object]
    threads: int
    memory: int  # bytes
    then: "Job | None" = None  # joins the end of the queue when this one is done


def available_memory() -> int:
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    available = psutil.virtual_memory().available
    return available if limit == "max" else min(available, int(limit))


def run_jobs(jobs: Sequence[Job]) -> None:
    """Start the jobs in their order. The first failure stops them all."""
    cores, total = joblib.cpu_count(), sum(1 + bool(job.then) for job in jobs)
    # A process keeps its memory between jobs, so each must have room for the largest.
    room = available_memory() // max(job.memory for job in jobs)
    processes = max(1, min(cores, room, len(jobs)))
    log.info("%d job(s), up to %d at a time", total, processes)
    waiting, finished = deque(jobs), 0
    running: dict[Future[object], Job] = {}

    def has_room_for(job: Job) -> bool:
        threads = job.threads + sum(each.threads for each in running.values())
        return not running or (len(running) < processes and threads <= cores)

    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, _start, (current_snapshot(),)) as pool:
        try:
            while waiting or running:
                while waiting and has_room_for(waiting[0]):
                    job = waiting.popleft()
                    running[pool.submit(job.work)] = job
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    future.result()
                    job, finished = running.pop(future), finished + 1
                    log.info("[%d/%d] %s is done", finished, total, job.name)
                    waiting += [job.then] if job.then else []
        except BrokenProcessPool:
            raise UserError(
                "A process was killed, perhaps for lack of memory. The same command goes on from "
                "here, and with LOKY_MAX_CPU_COUNT=1 in the environment it runs one at a time."
            ) from None
        finally:
            for process in multiprocessing.active_children() if finished < total else ():
                process.terminate()


def _start(snapshot: Snapshot) -> None:
    """Set a worker up as a command is, on its parent's code, and have it end with its parent."""
    use_snapshot(snapshot)
    gc.set_threshold(200_000)
    yield_to_other_work()
    logging.getLogger("pipeline").addHandler(logging.StreamHandler())
    logging.getLogger("pipeline").setLevel(logging.INFO)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


_CPU = torch.device("cpu")


def run() -> None:
    params = project_params()
    runs = [RunSettings.load(layout.run_file(name)) for name in params.runs]
    runs = [run for run in runs if not run.same_as]
    # The longest first. Training stops early, so its width says more than its most epochs.
    runs.sort(key=lambda run: (-run.model.hidden, -run.train.epochs))
    logging.getLogger("dvc").setLevel(logging.ERROR)
    try:
        with Repo() as project, lock_repo(project):
            stages = {stage.addressing: stage for stage in project.index.stages}
            jobs = [
                job
                for run in filter(_shares_the_machine, runs)
                for seed in params.seeds
                if (job := _job(run, seed, params.evaluate, stages))
            ]
    except DvcException as error:
        raise UserError(f"DVC cannot tell which stages are out of date: {error}") from None
    if jobs:
        run_jobs(jobs)
    write_text(layout.SIDE_BY_SIDE, "DVC would skip a stage without an output in a new clone.\n")


def _shares_the_machine(run: RunSettings) -> bool:
    """Other runs take a GPU, all cores or a network's memory, and are left to their own stages."""
    on_cpu = own_models_device(run.train.device, "train.device") == _CPU
    return on_cpu and run.train.processes == 1 and not run.model.source


def _job(run: RunSettings, seed: int, params: EvaluateParams, stages: dict[str, Any]) -> Job | None:
    """What is left to do for this seed: training and then scoring, only scoring, or nothing."""
    training, scoring = f"train@{run.name}-{seed}", f"evaluate@{run.name}-{seed}"
    is_trained = not stages[training].changed()
    if is_trained:
        model = layout.model_folder(run.name, seed)
        if not stages[scoring].changed() or _is_in_run_cache(stages[scoring]):
            return None
    elif _is_in_run_cache(stages[training]):
        return None
    else:
        model = ready_model(run.name, seed)
    threads, memory, then = threads_for(run.model, _CPU), _memory(run), None
    if own_models_device(params.device, "evaluate.device") == _CPU:
        work = partial(_score_unless_ready, model)
        then = Job(scoring, work, params.threads or threads, memory)
    if is_trained or is_ready(model):
        return then
    work = partial(make_ready, model, partial(train_seed, run.name, seed))
    return Job(training, work, run.train.threads or threads, memory, then)


def _score_unless_ready(model: Path) -> None:
    make_ready(ready_scores(model), partial(evaluate_seed, model))


def _is_in_run_cache(stage: Any) -> bool:
    """Whether DVC will restore the stage's outputs, and not run it. This changes no file."""
    if stage.changed_deps():
        stage.save_deps()
        for out in stage.outs:
            out.hash_info.value = None  # else DVC takes the old outputs for those of the new inputs
    try:
        stage.repo.stage_cache.restore(stage, dry=True)
    except RunCacheNotFoundError:
        return False
    return True


def _memory(run: RunSettings) -> int:
    """A generous estimate of a process's peak, in bytes."""
    model, tokens = run.model, run.train.batch_size * run.train.window
    vocabulary = model.pieces or len(Vocabulary.load(layout.VOCABULARY))
    weights = 2 * vocabulary * model.hidden + 12 * model.layers * model.hidden**2
    activations = tokens * (4 * vocabulary + 32 * model.layers * model.hidden)
    corpora = [layout.CORPUS, *(layout.CORPORA / each.name for each in run.corpora)]
    libraries, copies = 800 << 20, 16  # gradients, Adam, the best epoch and a checkpoint
    return libraries + 4 * (copies * weights + activations) + 300 * sum(map(word_count, corpora))
