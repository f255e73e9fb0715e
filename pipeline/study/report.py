"""Running a study, and writing reports/studies/NAME/."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from pipeline.base import layout
from pipeline.base.errors import UserError, quoted
from pipeline.base.files import atomic_folder, read_json, write_json
from pipeline.report.figures.style import RC, distinct_looks, save_figure
from pipeline.report.table import Table
from pipeline.report.tables import save_table
from pipeline.study import figures, scaling, tables
from pipeline.study.experiments import Experiment, compares_resolvers, finished_experiment
from pipeline.study.outcomes import load_outcome
from pipeline.study.page import write_page
from pipeline.study.plan import Study
from pipeline.study.resolvers import Figures, load_figures, resolver_table
from pipeline.study.runner import Runner
from pipeline.study.tables import Outcomes
from pipeline.study.task_tables import load_tasks, task_tables, with_task_names


def run_study(study: Study, only: Sequence[str], jobs: int) -> Path:
    """Run all conditions, or `only` some and the baseline. Report on each that is finished."""
    for name in only:
        if name not in study.conditions:
            raise UserError(f"{quoted(name)} is not a condition. `--list` prints them.")
    wanted = {*only, study.file.baseline} if only else study.conditions
    with tempfile.TemporaryDirectory() as snapshot:
        runner = Runner(study, Path(snapshot))
        runner.run_unfinished([c for c in study.conditions.values() if c.name in wanted], jobs)
    finished = {
        name: experiment
        for name in study.conditions
        if (experiment := finished_experiment(runner.names[name]))
    }
    folder = layout.STUDY_REPORTS / study.name
    reported = read_json(folder / "metrics.json") if (folder / "metrics.json").exists() else {}
    if (set(reported) & set(study.conditions)) - set(finished):
        folder = folder.with_name(f"{study.name}-partial")  # the fuller report stays
    params = {name: study.conditions[name].params for name in finished}
    if any(map(compares_resolvers, params.values())):
        found = {name: load_figures(finished[name], params[name]) for name in finished}
        splits = " or ".join(sorted({each.evaluate.split for each in params.values()}))
        _write(study, finished, [(resolver_table(found, splits), None)], found, folder)
        return folder
    outcomes = {name: load_outcome(finished[name], params[name]) for name in finished}
    write_report(study, outcomes, folder)
    return folder


def write_report(study: Study, outcomes: Outcomes, folder: Path) -> None:
    finished = {name: each.experiment for name, each in outcomes.items()}
    summaries = {name: each.summary for name, each in outcomes.items()}
    tasks = {name: load_tasks(finished[name], study.conditions[name].params) for name in finished}
    for name, runs in summaries.items():
        summaries[name] = {run: runs[run] | with_task_names(tasks[name], run) for run in runs}
    _share_looks(outcomes)
    of_tasks = ((t, figures.of_task(t)) for t in task_tables(outcomes, tasks) if t.rows)
    _write(study, finished, chain(of_tasks, _sections(study, outcomes)), summaries, folder)


def _share_looks(outcomes: Outcomes) -> None:
    parts = [each for part in scaling.by_test_set(outcomes) for each in part.values()]
    runs = [pair for each in parts for pair in each.runs.items()]
    looks = distinct_looks((name, dict(run.look)) for name, run in runs)
    for name, run in runs:
        run.look.update(looks[name])


@matplotlib.style.context(["default", RC])
def _write(
    study: Study,
    finished: dict[str, Experiment],
    sections: Iterable[tuple[Table, Figure | None]],
    summaries: dict[str, Figures],
    folder: Path,
) -> None:
    sections = [(table, figure) for table, figure in sections if table.rows]
    with_figures = any(figure for _, figure in sections)
    with atomic_folder(folder) as draft:
        for table, figure in sections:
            save_table(table, draft / "tables")
            figure = figure if with_figures else figures.of_table(table)
            if figure:
                save_figure(figure, draft / "figures", table.name)
        counts = len(finished), len(study.conditions)
        caveat = "{} of {} conditions are finished. ".format(*counts) * (counts[0] < counts[1])
        write_page(draft, study.file.title, caveat, [table for table, _ in sections])
        write_json(draft / "metrics.json", summaries)
        write_json(draft / "settings.json", _provenance(study, finished))


def _sections(study: Study, outcomes: Outcomes) -> Iterator[tuple[Table, Figure | None]]:
    show, baseline = study.file.show, study.file.baseline
    setting = _setting(outcomes)
    if "scale" in show:
        yield scaling.scale(outcomes)
    if "distance" in show:
        yield scaling.distance(outcomes)
    if "verdicts" in show:
        yield tables.verdict_overview(outcomes), None
    if "best" in show:
        yield tables.best_table(outcomes), None
    if study.file.contender:
        yield tables.contender_table(outcomes, study.file.contender, setting), None
    if baseline and baseline in outcomes:
        pairs = tables.against_baseline(outcomes, baseline)
        yield _compared("against_baseline", f"the same run in {baseline}", pairs, setting)
    for index, part in enumerate(scaling.by_test_set(outcomes) if "against_plain" in show else ()):
        pairs, name = tables.against_plain(part), "against_plain" + f"_{index}" * bool(index)
        table, figure = _compared(name, "its plain counterpart", pairs, _setting(part))
        title = table.title + f", on {_setting(part)}" * bool(index)
        yield replace(tables.with_token_ratios(table, pairs), title=title), figure
    size = figures.size(outcomes, setting) if "size" in show else None
    yield tables.results_table(outcomes), size
    if "verdicts" in show:
        for name, outcome in outcomes.items():
            file_name = f"verdicts_{''.join(c if c.isalnum() else '_' for c in name)}"
            yield replace(outcome.verdicts, name=file_name, title=f"The claims in {name}"), None


def _setting(outcomes: Outcomes) -> str:
    return "; ".join(dict.fromkeys(outcome.setting for outcome in outcomes.values()))


def _compared(
    name: str, other: str, pairs: list[tables.Comparison], setting: str
) -> tuple[Table, Figure | None]:
    table = tables.comparison_table(name, f"Against {other}", pairs, setting)
    return table, figures.differences(pairs, other, setting) if pairs else None


def _provenance(study: Study, finished: dict[str, Experiment]) -> dict[str, Any]:
    conditions = {
        name: {
            "commit": experiment.commit,
            "uncommitted_code": experiment.uncommitted_code,
            "experiment": experiment.name,
            "overrides": study.conditions[name].overrides,
        }
        for name, experiment in finished.items()
    }
    return {"title": study.file.title, "conditions": conditions, "params": study.project_params}
