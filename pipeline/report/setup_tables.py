"""Tables of the corpus and the settings behind the results."""

import json
from typing import Any

from pipeline.base import layout
from pipeline.base.files import read_json
from pipeline.report.results import Results, RunResult
from pipeline.report.table import TWO_PLACES, WHOLE, Cell, Number, Table, number_cell

_SHOWN_SECTIONS = {
    "corpus",
    "corpora",
    "mentions",
    "vocab",
    "vectors",
    "evaluate",
    "generation",
    "report",
}


def corpus_table(results: Results) -> Table:
    """Return the corpus's counts with a column per split, and its credits as notes."""
    corpus, splits = results.corpus, results.corpus["splits"]
    rows = []
    for name in splits["train"]:
        style = TWO_PLACES if "mean" in name else WHOLE
        cells = [number_cell(counts[name], style) for counts in splits.values()]
        rows.append([name.replace("_", " "), *cells])
    notes = [note for note in (corpus["credit"], *corpus["notes"]) if note]
    if corpus["synthetic"]:
        notes.insert(0, "This corpus is synthetic.")
    for name, entry in sorted(results.params.corpora.items()):
        about = read_json(results.project / layout.CORPORA / name / "about.json")
        role = f"The runs also read {name}, in the role {entry.role}."
        notes.append(f"{role} {about['description']} {about['credit']}".strip())
    return Table("corpus", f"The corpus: {corpus['name']}", ["Count", *splits], rows, notes)


def skipped_table(results: Results) -> Table:
    """Return a table of the corpus's documents that were left out because they are broken.

    Each row has one cell, which says where the document is and what is wrong with it.
    """
    rows = [[fault] for fault in results.corpus["skipped"]]
    return Table("skipped", "Broken documents that were left out", ["Place and cause"], rows)


def runs_table(results: Results) -> Table:
    """Return the settings that were in force, with a row per setting and a column per run."""
    per_run = [_settings_in_force(run) for run in results.runs.values()]
    keys = dict.fromkeys(key for settings in per_run for key in settings)
    rows = [
        [key, *(_setting_cell(settings[key]) if key in settings else None for settings in per_run)]
        for key in keys
    ]
    columns = ["Setting", *(run.title for run in results.runs.values())]
    return Table("runs", "Settings in force for each run", columns, rows)


def _settings_in_force(run: RunResult) -> dict[str, Any]:
    """Return a run's name, the settings that apply to it and its best epochs, as one flat dict."""
    model = dict(run.model)
    options = model.pop("options") | model.pop("backbone_options", {})
    # A network's name is left out, since it may be a path on the user's machine.
    if network := model.pop("source", None):
        options |= {key: network[key] for key in ("revision", "context", "stride")}
    if run.is_counted:  # No setting of a neural network applies.
        return {"run": run.name, "kind": model["kind"], "pieces": model.get("pieces"), **options}
    best_epochs = ", ".join(str(seed.best_epoch) for seed in run.seeds)
    return {"run": run.name, **model, **options, **run.settings["train"], "best epoch": best_epochs}


def settings_table(results: Results) -> Table:
    """Return a row for each setting of params.yaml that does not belong to a single run."""
    sections = results.params.model_dump(include=_SHOWN_SECTIONS)
    for entry in sections["corpus"], *sections["corpora"].values():
        del entry["source"]  # It may be a path on the user's machine.
    rows = [["seeds", _setting_cell(results.params.seeds)]]
    for section, settings in sections.items():
        rows += [[f"{section}.{key}", _setting_cell(value)] for key, value in settings.items()]
    return Table("settings", "Other settings", ["Setting", "Value"], rows)


def _setting_cell(value: object) -> Cell:
    """Return a setting's value as a cell: a number or text as it is, and all else as JSON."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Number(value)
    return value if isinstance(value, str) else json.dumps(value)
