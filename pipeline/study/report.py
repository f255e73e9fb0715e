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
from pipeline.report import opening
from pipeline.report.figures.style import RC, distinct_looks, save_figure
from pipeline.report.page import Page, PageSection, Picture
from pipeline.report.table import Table
from pipeline.report.tables import save_table
from pipeline.study import figures, scaling, tables
from pipeline.study.experiments import Experiment, compares_resolvers, finished_experiment
from pipeline.study.outcomes import Outcome, load_outcome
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
        _write(study, finished, [(resolver_table(found, splits), None)], [], found, folder)
        return folder
    outcomes = {name: load_outcome(finished[name], params[name]) for name in finished}
    write_report(study, outcomes, folder)
    return folder


def write_report(study: Study, outcomes: Outcomes, folder: Path) -> None:
    finished = {name: each.experiment for name, each in outcomes.items()}
    summaries = {name: each.summary for name, each in outcomes.items()}
    tasks = {name: load_tasks(finished[name], study.conditions[name].params) for name in finished}
    for name, runs in summaries.items():
        # A task may also be set to networks that are no runs.
        subjects = dict.fromkeys(chain(runs, *tasks[name].values()))
        summaries[name] = {n: runs.get(n, {}) | with_task_names(tasks[name], n) for n in subjects}
    _share_looks(outcomes)
    of_tasks = ((t, figures.of_task(t)) for t in task_tables(outcomes, tasks) if t.rows)
    across = chain(of_tasks, _across_conditions(study, outcomes))
    own = [_own_section(*each) for each in outcomes.items() if "verdicts" in study.file.show]
    _write(study, finished, across, own, summaries, folder)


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
    across: Iterable[tuple[Table, Figure | None]],
    own_sections: list[PageSection],
    summaries: dict[str, Figures],
    folder: Path,
) -> None:
    """The first figure leads the page, and the tables' findings are its answer."""
    across = [(table, figure) for table, figure in across if table.rows]
    if not any(figure for _, figure in across):
        across = [(table, figures.of_table(table)) for table, _ in across]
    counts = len(finished), len(study.conditions)
    said = ["{} of {} conditions are finished.".format(*counts) * (counts[0] < counts[1])]
    said += (table.finding for table, _ in across)
    of_resolvers = any(compares_resolvers(each.params) for each in study.conditions.values())
    background = [study.file.about, "" if of_resolvers else opening.TERMS, _made_by(finished)]
    with atomic_folder(folder) as draft:
        lead: list[Picture] = []
        sections = []
        for table, figure in across:
            pictures = [Picture(draft / f"figures/{table.name}.png", table.title)] * bool(figure)
            if figure:
                save_figure(figure, draft / "figures", table.name)
            sections.append(PageSection(table.title, [table], pictures if lead else []))
            lead = lead or pictures
        for section in (sections := sections + own_sections):
            for table in (*section.tables, *section.folded):
                save_table(table, draft / "tables")
        Page(
            title=study.file.title,
            question="",
            answer=" ".join(filter(None, said)),
            glance=[],
            background=list(filter(None, background)),
            pictures=lead,
            sections=sections,
            command="python -m pipeline study",
        ).write(draft)
        write_json(draft / "metrics.json", summaries)
        write_json(draft / "settings.json", _provenance(study, finished))


def _made_by(finished: dict[str, Experiment]) -> str:
    commits = " and ".join(dict.fromkeys(each.commit[:7] for each in finished.values()))
    edited = ", with uncommitted edits" * any(each.uncommitted_code for each in finished.values())
    return f"Commit {commits} made this page{edited}. settings.json, beside it, has the settings."


def _own_section(condition: str, outcome: Outcome) -> PageSection:
    """The top of the report that this condition would have as a project of its own."""
    ending = "".join(each if each.isalnum() else "_" for each in condition)
    own = {name: replace(each, name=f"{name}_{ending}") for name, each in outcome.tables.items()}
    folded = [own.pop("verdicts")] if "verdicts" in own else []
    return PageSection(f"In {condition}", list(own.values()), folded=folded)


def _across_conditions(study: Study, outcomes: Outcomes) -> Iterator[tuple[Table, Figure | None]]:
    show, baseline = study.file.show, study.file.baseline
    setting = _setting(outcomes)
    if "scale" in show:
        yield scaling.scale(outcomes)
    if "distance" in show:
        yield scaling.distance(outcomes)
    if "verdicts" in show:
        yield tables.claims_overview(outcomes), None
    if "best" in show:
        yield tables.best_table(outcomes), None
    if study.file.contender:
        yield tables.contender_table(outcomes, study.file.contender, setting), None
    if baseline and baseline in outcomes:
        pairs = tables.against_baseline(outcomes, baseline)
        yield _compared("against_baseline", f"the same run in {baseline}", pairs, setting)
    for index, part in enumerate(scaling.by_test_set(outcomes) if "against_plain" in show else ()):
        pairs, name = tables.against_plain(part), "against_plain" + f"_{index}" * bool(index)
        where = f", on {_setting(part)}" * bool(index)
        table, figure = _compared(name, "its plain counterpart", pairs, _setting(part), where)
        yield tables.with_token_ratios(table, pairs), figure
    size = figures.size(outcomes, setting) if "size" in show else None
    finding = tables.lowest_perplexity(outcomes) if baseline in outcomes else ""
    yield replace(tables.results_table(outcomes), finding=finding), size


def _setting(outcomes: Outcomes) -> str:
    return "; ".join(dict.fromkeys(outcome.setting for outcome in outcomes.values()))


def _compared(
    name: str, other: str, pairs: list[tables.Comparison], setting: str, where: str = ""
) -> tuple[Table, Figure | None]:
    table = tables.comparison_table(name, f"Against {other}{where}", pairs, setting)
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
