"""Running a study, loading what its experiments measured, and filling reports/studies/NAME/.

That folder keeps each experiment's scorecard, which holds no text. An experiment whose scorecard is
there is finished, also in a clone that has neither its models nor its DVC experiment.
"""

import logging
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from shutil import copytree
from typing import Any

import pandas as pd
from dvc.api import DVCFileSystem

from pipeline.base import layout
from pipeline.base.errors import UserError, quoted
from pipeline.base.files import atomic_folder, read_json, write_json
from pipeline.config import Params
from pipeline.measures.frame import flat_figures
from pipeline.report.notes import joined_with_and
from pipeline.report.scorecard import Scorecard, load_scorecard, with_all_seeds
from pipeline.report.studies.page import PageRequest, StudyResults, write_study_page
from pipeline.study.experiments import Experiment, compares_resolvers, finished_experiment
from pipeline.study.plan import Condition, Study
from pipeline.study.runner import Runner

log = logging.getLogger(__name__)

_KEPT = "measured"  # In a study's folder, this has a folder for each finished experiment.
_ORIGIN, _OWN_SCORECARD, _RESOLVERS = "origin.json", "scorecard.json.gz", "resolvers"


def run_study(study: Study, only: Sequence[str], jobs: int) -> Path:
    """Run a study's unfinished experiments, write the study's report, and return its folder.

    The report covers all that is finished. `jobs` experiments run at a time. With `only`, just
    those conditions and the baseline are run.
    """
    for name in only:
        if name not in study.conditions:
            raise UserError(
                f"{quoted(name)} is not a condition. Valid: {', '.join(study.conditions)}."
            )
    wanted = {*only, study.file.baseline} if only else set(study.conditions)
    folder = layout.STUDY_REPORTS / study.name
    with tempfile.TemporaryDirectory() as snapshot:
        runner = Runner(study, Path(snapshot))
        kept = {part.label: folder / _KEPT / runner.experiment_name(part) for part in study.parts}

        def keep(part: Condition) -> None:
            """Copy what the part measured into the study's folder, if its experiment exists."""
            if experiment := finished_experiment(kept[part.label].name):
                _keep(experiment, part.params, kept[part.label])

        for part in study.parts:
            if not kept[part.label].exists():
                keep(part)
        asked = [part for part in study.parts if part.name in wanted]
        waiting = [part for part in asked if not kept[part.label].exists()]
        log.info("%s: %d of %d experiment(s) to run", study.name, len(waiting), len(asked))
        runner.run(waiting, jobs, when_done=keep)
    finished = [(part, kept[part.label]) for part in study.parts if kept[part.label].exists()]

    reported = read_json(folder / "metrics.json") if (folder / "metrics.json").exists() else {}
    would_be_lost = (set(reported) & set(study.conditions)) - {part.name for part, _ in finished}
    out = folder.with_name(f"{study.name}-partial") if would_be_lost else folder
    write_report(study, finished, out)
    return out


def _keep(experiment: Experiment, params: Params, folder: Path) -> None:
    """Copy the files with an experiment's measured results from DVC's cache into `folder`."""
    if compares_resolvers(params):
        files = {
            f"{_RESOLVERS}/{name}.csv": layout.resolver_table(name) for name in params.resolvers
        }
    else:
        files = {_OWN_SCORECARD: layout.SCORECARD}
        files |= {
            f"tested/{name}.json.gz": layout.tested_scorecard(name) for name in params.test_corpora
        }
        files |= {f"tasks/{name}.csv": layout.task_table(name) for name in params.tasks}
    with atomic_folder(folder) as draft, closing(DVCFileSystem(rev=experiment.revision)) as outputs:
        for name, path in files.items():
            try:
                content = outputs.read_bytes(path.as_posix())
            except FileNotFoundError:
                raise UserError(
                    f"DVC's cache no longer has {path} of the experiment {experiment.name}. "
                    f"After `dvc exp remove {experiment.name}`, the study runs it again."
                ) from None
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_bytes(content)
        origin = {"commit": experiment.commit, "uncommitted_code": experiment.uncommitted_code}
        write_json(draft / _ORIGIN, origin | {"experiment": experiment.name})


def write_report(study: Study, finished: Sequence[tuple[Condition, Path]], out: Path) -> None:
    """Replace the folder `out` by a study's page, its metrics, its settings and its raw results.

    `finished` has each finished condition, or seed of one, with the folder of what it measured.
    """
    results = _load(finished)
    origins = {part.label: read_json(folder / _ORIGIN) for part, folder in finished}
    what = "seeds" if study.file.seed_by_seed else "conditions"
    progress = f"{len(finished)} of {len(study.parts)} {what} are finished."
    request = PageRequest(
        title=study.file.title,
        show=study.file.show,
        baseline=study.file.baseline,
        contender=study.file.contender,
        claim=study.file.claim,
        progress=progress if len(finished) < len(study.parts) else "",
        background=[text for text in (study.file.about, _made_by(list(origins.values()))) if text],
    )
    conditions = {
        part.label: origins[part.label] | {"overrides": part.overrides} for part, _ in finished
    }
    settings = {"title": study.file.title, "conditions": conditions, "params": study.project_params}
    with atomic_folder(out) as draft:
        write_study_page(request, results, draft)
        write_json(draft / "metrics.json", _metrics(results))
        write_json(draft / "settings.json", settings)
        for _, folder in finished:
            copytree(folder, draft / _KEPT / folder.name)


def _load(finished: Sequence[tuple[Condition, Path]]) -> StudyResults:
    """Return a study's measurements: each condition's run results, task tables or resolver scores.

    `finished` pairs each condition (a variant of the settings) with the folder to read. Seeds of
    one condition that ran as separate experiments are joined.
    """
    cards: dict[str | None, dict[str, list[Scorecard]]] = {}  # by test corpus, then by condition
    tasks: dict[str, list[pd.DataFrame]] = {}
    resolvers = []
    for part, folder in finished:
        if compares_resolvers(part.params):
            for name in part.params.resolvers:
                table = pd.read_csv(folder / f"{_RESOLVERS}/{name}.csv", dtype={"run": str})
                if len(part.params.resolvers) > 1:
                    # String matching takes a resolver's mentions, so each has one of its own.
                    table["run"] = table["run"].where(
                        table["run"] == name, table["run"] + f"_{name}"
                    )
                resolvers.append(table.assign(condition=part.name))
            continue
        files = {None: _OWN_SCORECARD} | {
            name: f"tested/{name}.json.gz" for name in part.params.test_corpora
        }
        for corpus, file in files.items():
            card = replace(load_scorecard(folder / file), condition=part.name)
            cards.setdefault(corpus, {}).setdefault(part.name, []).append(card)
        for name in part.params.tasks:
            table = pd.read_csv(folder / f"tasks/{name}.csv", dtype={"run": str})
            tasks.setdefault(name, []).append(table.assign(condition=part.name))
    if resolvers:
        splits = " or ".join(sorted({part.params.evaluate.split for part, _ in finished}))
        return StudyResults(resolvers=pd.concat(resolvers), split=splits)
    joined = {
        corpus: list(map(with_all_seeds, by_name.values())) for corpus, by_name in cards.items()
    }
    return StudyResults(
        cards=joined[None],
        tested={corpus: its_cards for corpus, its_cards in joined.items() if corpus},
        tasks={name: pd.concat(tables) for name, tables in tasks.items()},
    )


def _metrics(results: StudyResults) -> dict[str, dict[str, dict[str, float]]]:
    """Return a study's rounded results as `{condition: {run: {measure: number}}}`.

    A task's measures start with the task's name, as in `lambada_accuracy`.
    """
    metrics = {card.condition: card.metrics() for card in results.cards}
    tables = {f"{task.replace('-', '_')}_": table for task, table in results.tasks.items()}
    if results.resolvers is not None:
        tables[""] = results.resolvers
    for prefix, table in tables.items():
        for (condition, run), rows in table.groupby(["condition", "run"], sort=False):
            figures = metrics.setdefault(condition, {}).setdefault(run, {})
            figures |= {prefix + name: value for name, value in flat_figures(rows).items()}
    return metrics


def _made_by(origins: Sequence[dict[str, Any]]) -> str:
    """Return two sentences that say which commits ran the experiments, and where the
    settings are.
    """
    commits = dict.fromkeys(origin["commit"][:7] for origin in origins)
    named = f"{'commit' if len(commits) == 1 else 'commits'} {joined_with_and(commits)}"
    edits = ", with uncommitted edits" if any(o["uncommitted_code"] for o in origins) else ""
    return f"The experiments ran at {named}{edits}. Their settings are in settings.json."
