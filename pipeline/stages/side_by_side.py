"""The stage `side-by-side`: doing the work of the `train` and `evaluate` stages on all cores.

DVC runs one stage at a time. So this stage finds those that DVC is about to run, and does their
work in a pool of processes. It leaves the results in .checkpoints/ready, where each stage then
takes its own. One queue holds all runs and seeds, so a core idles only at its very end. Without
this stage, each of the others does its own work, and writes the same bytes.
"""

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
import torch
from dvc.exceptions import DvcException
from dvc.repo import Repo, lock_repo
from dvc.stage.cache import RunCacheNotFoundError

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.files import write_text
from pipeline.base.memory import available_memory
from pipeline.base.process import spare_imports_from_collection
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

log = logging.getLogger(__name__)

_CPU = torch.device("cpu")

# These go into the estimate of a job's memory.
_LIBRARY_BYTES = 800 << 20
_BYTES_PER_NUMBER = 4
_BYTES_PER_CORPUS_WORD = 300
_COPIES_OF_WEIGHTS = 16  # Gradients, Adam, the best epoch and a checkpoint all hold copies.


@dataclass(frozen=True)
class Job:
    """A piece of work for one process, with the share of the machine that it needs."""

    name: str
    work: Callable[[], object]  # It is sent to another process, so it must be picklable.
    threads: int
    memory: int  # its estimated peak, in bytes
    then: "Job | None" = None  # a job that joins the end of the queue when this one is done


def run() -> None:
    """Train and score, in parallel processes, the out-of-date models that run on the CPU.

    There is a model per run and seed. Their own DVC stages later only copy the results.
    """
    params = project_params()
    runs = [RunSettings.load(layout.run_file(name)) for name in params.runs]
    runs = [run for run in runs if not run.same_as]  # An identical run only copies a model.
    # The slowest runs go first. Training may stop early, so the hidden size tells more about the
    # time that a run takes than its limit of epochs does.
    runs.sort(key=lambda run: (-run.model.hidden, -run.train.epochs))
    logging.getLogger("dvc").setLevel(logging.ERROR)
    try:
        with Repo() as project, lock_repo(project):
            stages = {stage.addressing: stage for stage in project.index.stages}
            jobs = [
                job
                for run in filter(_can_share_the_machine, runs)
                for seed in params.seeds
                if (job := _remaining_job(run, seed, params.evaluate, stages))
            ]
    except DvcException as error:
        raise UserError(f"DVC cannot tell which stages are out of date: {error}") from None
    if jobs:
        run_jobs(jobs)
    write_text(layout.SIDE_BY_SIDE, "DVC would skip a stage without an output in a new clone.\n")


# Finding the work that is due


def _can_share_the_machine(run: RunSettings) -> bool:
    """Return whether the run trains on the CPU, in one process, without a pretrained network.

    Any other run takes a GPU, all cores or a network's memory, and is left to its own stages.
    """
    on_cpu = own_models_device(run.train.device, "train.device") == _CPU
    return on_cpu and run.train.processes == 1 and not run.model.source


def _remaining_job(
    run: RunSettings, seed: int, params: EvaluateParams, stages: dict[str, Any]
) -> Job | None:
    """Return the job that is left for this run and seed, or None if there is nothing to do here.

    It is either training, followed by scoring, or scoring alone. Scoring on a GPU is left to its
    own stage. `stages` holds DVC's stages by name.
    """
    train_stage, evaluate_stage = f"train@{run.name}-{seed}", f"evaluate@{run.name}-{seed}"
    is_trained = not stages[train_stage].changed()
    if is_trained:
        if not stages[evaluate_stage].changed() or _is_in_run_cache(stages[evaluate_stage]):
            return None
        model = layout.model_folder(run.name, seed)
    elif _is_in_run_cache(stages[train_stage]):
        return None
    else:
        model = ready_model(run.name, seed)

    default_threads = threads_for(run.model, _CPU)
    memory = _peak_memory(run)
    scoring = None
    if own_models_device(params.device, "evaluate.device") == _CPU:
        score = partial(_score_unless_ready, model)
        scoring = Job(evaluate_stage, score, params.threads or default_threads, memory)
    if is_trained or is_ready(model):
        return scoring
    train = partial(make_ready, model, partial(train_seed, run.name, seed))
    return Job(train_stage, train, run.train.threads or default_threads, memory, then=scoring)


def _score_unless_ready(model: Path) -> None:
    """Score the model in this folder for its `evaluate` stage, unless that has been done."""
    make_ready(ready_scores(model), partial(evaluate_seed, model))


def _is_in_run_cache(stage: Any) -> bool:
    """Return whether DVC will restore the stage's outputs, and not run it. No file changes."""
    if stage.changed_deps():
        stage.save_deps()
        for out in stage.outs:
            # Otherwise DVC would take the old outputs for those of the new inputs.
            out.hash_info.value = None
    try:
        stage.repo.stage_cache.restore(stage, dry=True)
    except RunCacheNotFoundError:
        return False
    return True


def _peak_memory(run: RunSettings) -> int:
    """Return a generous estimate of the most bytes that a process needs for this run."""
    model = run.model
    batch_tokens = run.train.batch_size * run.train.window
    vocabulary_size = model.pieces or len(Vocabulary.load(layout.VOCABULARY))
    weights = 2 * vocabulary_size * model.hidden + 12 * model.layers * model.hidden**2
    activations = batch_tokens * (4 * vocabulary_size + 32 * model.layers * model.hidden)
    corpora = [layout.CORPUS, *(layout.CORPORA / entry.name for entry in run.corpora)]
    words = sum(word_count(corpus) for corpus in corpora)
    numbers = _COPIES_OF_WEIGHTS * weights + activations
    return _LIBRARY_BYTES + _BYTES_PER_NUMBER * numbers + _BYTES_PER_CORPUS_WORD * words


# The pool of processes


def run_jobs(jobs: Sequence[Job]) -> None:
    """Run `jobs`, and those that follow them, in as many processes as cores and memory allow.

    They start in their order. The first failure stops them all, and is raised here.
    """
    cores = joblib.cpu_count()
    total = sum(2 if job.then else 1 for job in jobs)
    # A process keeps its memory between jobs, so each must have room for the largest.
    fit_in_memory = available_memory() // max(job.memory for job in jobs)
    processes = max(1, min(cores, fit_in_memory, len(jobs)))
    log.info("%d job(s), up to %d at a time", total, processes)
    waiting = deque(jobs)
    running: dict[Future[object], Job] = {}
    finished = 0

    def has_room_for(job: Job) -> bool:
        """Return whether `job` may start now. A job may always start alone."""
        threads = job.threads + sum(other.threads for other in running.values())
        return not running or (len(running) < processes and threads <= cores)

    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, _set_up_worker, (current_snapshot(),)) as pool:
        try:
            while waiting or running:
                while waiting and has_room_for(waiting[0]):
                    job = waiting.popleft()
                    running[pool.submit(job.work)] = job
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    future.result()  # This raises whatever the job raised.
                    job = running.pop(future)
                    finished += 1
                    log.info("[%d/%d] %s is done", finished, total, job.name)
                    if job.then:
                        waiting.append(job.then)
        except BrokenProcessPool:
            raise UserError(
                "A process was killed, perhaps for lack of memory. The same command goes on from "
                "here, and with LOKY_MAX_CPU_COUNT=1 in the environment it runs one at a time."
            ) from None
        finally:
            # After a failure or Ctrl-C, the pool would otherwise wait for the running jobs.
            if finished < total:
                for process in multiprocessing.active_children():
                    process.terminate()


def _set_up_worker(snapshot: Snapshot) -> None:
    """Prepare a worker process: set up its logging and threads, and tie it to its parent.

    It imports the code from `snapshot`, its parent's copy of the source, ignores Ctrl-C, and exits
    when the parent does.
    """
    use_snapshot(snapshot)
    spare_imports_from_collection()
    yield_to_other_work()
    logging.getLogger("pipeline").addHandler(logging.StreamHandler())
    logging.getLogger("pipeline").setLevel(logging.INFO)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Wait until the parent process has ended, and then end this process at once."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
