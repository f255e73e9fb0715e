"""The viewer stage: documents token by token. It holds corpus text, so git ignores it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.measures.groups import at_tokens
from pipeline.report.results import Results, RunResult
from pipeline.report.templating import write_template

_DECISIONS = ("says_mention", "choice", "greedy_referent")
_TOKENS_ON_A_SCREEN = 100


def write_viewer(results: Results, out: Path) -> None:
    gold, documents = results.gold, results.corpus_table("documents")
    bounds = [*np.flatnonzero(gold["token"] == 0).tolist(), len(gold["token"])]
    starts_mention = (gold["entity"] > 0) & (gold["offset"] == 0)
    data = {
        "documents": documents["name"].tolist(),
        "bounds": bounds,
        "first_shown": first_shown(np.split(starts_mention, bounds[1:-1])),
        "words": at_tokens(results.corpus_table("tokens")["word"], results.gold).tolist(),
        **{
            name: gold[name].astype(int).tolist()
            for name in ("is_end", "entity", "referent", "offset", "length")
        },
        "runs": [_run_data(run) for run in results.runs.values()],
    }
    seed, samples = results.params.seeds[0], results.continuations
    samples["title"] = [results.runs[name].title for name in samples["run"]]
    passages = [
        rows.to_dict("records") for _, rows in samples[samples["seed"] == seed].groupby("passage")
    ]
    values = {"setting": results.setting, "seed": seed, "data": data, "passages": passages}
    write_template("viewer.html", out, **values)


def first_shown(mention_starts: Sequence[np.ndarray]) -> int:
    """The document with the most mentions on its first screen, or else with the most in all."""
    counts = [(each[:_TOKENS_ON_A_SCREEN].sum(), each.sum()) for each in mention_starts]
    return counts.index(max(counts))


def _run_data(run: RunResult) -> dict[str, Any]:
    rows = run.seeds[0].rows
    data: dict[str, Any] = {"title": run.title, "unknown": rows["unknown"].astype(int).tolist()}
    data["scale"] = run.scale.noun
    for protocol in ("marginal", "gold", "greedy"):
        data[protocol] = (rows[f"nll_{protocol}"].astype(float) / np.log(2)).round(1).tolist()
    if run.has_entities:
        data["p_mention"] = rows["p_mention"].astype(float).round(2).tolist()
        data |= {name: rows[name].astype(int).tolist() for name in _DECISIONS}
    return data
