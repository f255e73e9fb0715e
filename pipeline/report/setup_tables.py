"""The corpus and the settings behind the results."""

import json

from pipeline.base import layout
from pipeline.base.files import read_json
from pipeline.report.results import Results
from pipeline.report.table import TWO_PLACES, WHOLE, Cell, Number, Table, plain


def corpus_table(results: Results) -> Table:
    corpus, splits = results.corpus, results.corpus["splits"]
    rows: list[list[Cell]] = [
        [
            name.replace("_", " "),
            *(
                plain(counts[name], TWO_PLACES if "mean" in name else WHOLE)
                for counts in splits.values()
            ),
        ]
        for name in splits["train"]
    ]
    synthetic = "This corpus is synthetic." if corpus["synthetic"] else ""
    notes = [note for note in (synthetic, corpus["credit"], *corpus["notes"]) if note]
    for name, entry in sorted(results.params.corpora.items()):
        about = read_json(results.project / layout.CORPORA / name / "about.json")
        role = f"The runs also read {name}, in the role {entry.role}."
        notes.append(f"{role} {about['description']} {about['credit']}".strip())
    return Table("corpus", f"The corpus: {corpus['name']}", ["Count", *splits], rows, notes)


def skipped_table(results: Results) -> Table:
    rows: list[list[Cell]] = [[fault] for fault in results.corpus["skipped"]]
    return Table("skipped", "Broken documents that were left out", ["Place and cause"], rows)


def runs_table(results: Results) -> Table:
    """A column per run."""
    per_run = []
    for run in results.runs.values():
        model = dict(run.settings["model"])
        options = model.pop("options") | model.pop("backbone_options", {})
        if source := model.pop("source", None):  # its name may be a path on the user's machine
            options |= {key: source[key] for key in ("revision", "context", "stride")}
        best = ", ".join(str(seed.best_epoch) for seed in run.seeds)
        settings = {**model, **options, **run.settings["train"], "best epoch": best}
        if run.is_counted:  # no setting of a network applies
            settings = {"kind": run.kind, "pieces": model.get("pieces"), **options}
        per_run.append({"run": run.name, **settings})
    keys = dict.fromkeys(key for settings in per_run for key in settings)
    rows = [[key, *(_cell(each[key]) if key in each else None for each in per_run)] for key in keys]
    columns = ["Setting", *(run.title for run in results.runs.values())]
    return Table("runs", "Settings in force for each run", columns, rows)


def settings_table(results: Results) -> Table:
    shown = {"corpus", "corpora", "mentions", "vocab", "vectors", "evaluate", "generation"}
    values = results.params.model_dump(include=shown | {"report", "seeds"})
    for entry in values["corpus"], *values["corpora"].values():
        del entry["source"]  # may be a path on the user's machine
    rows: list[list[Cell]] = [["seeds", _cell(values.pop("seeds"))]]
    for section, settings in values.items():
        rows += [[f"{section}.{key}", _cell(value)] for key, value in settings.items()]
    return Table("settings", "Other settings", ["Setting", "Value"], rows)


def _cell(value: object) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Number(value)
    return value if isinstance(value, str) else json.dumps(value)
