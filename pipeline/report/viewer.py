"""The stage `viewer`: a page of the scored documents, token by token.

The page holds corpus text, so it is written to data/, which git ignores.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.measures.groups import at_tokens
from pipeline.report.results import Results
from pipeline.report.scorecard import RunRecord
from pipeline.report.templating import write_template

_LABEL_COLUMNS = ("is_end", "entity", "referent", "offset", "length")
_DECISION_COLUMNS = ("says_mention", "choice", "greedy_referent")
_TOKENS_ON_A_SCREEN = 100


def write_viewer(results: Results, out: Path) -> None:
    """Write an HTML page of the scored documents, with each run's surprisal and decisions by token.

    It shows the scores and the sampled continuations of the first seed.
    """
    gold, documents = results.gold, results.corpus_table("documents")
    bounds = [*np.flatnonzero(gold["token"] == 0).tolist(), len(gold["token"])]
    starts_mention = (gold["entity"] > 0) & (gold["offset"] == 0)
    data = {
        "documents": documents["name"].tolist(),
        "bounds": bounds,
        "first_shown": first_shown(np.split(starts_mention, bounds[1:-1])),
        "words": at_tokens(results.corpus_table("tokens")["word"], gold).tolist(),
        **{name: gold[name].astype(int).tolist() for name in _LABEL_COLUMNS},
        "runs": [_run_data(results, run) for run in results.card.runs.values()],
    }
    seed, samples = results.params.seeds[0], results.continuations
    samples["title"] = [results.runs[name].title for name in samples["run"]]
    passages = [
        rows.to_dict("records") for _, rows in samples[samples["seed"] == seed].groupby("passage")
    ]
    setting = results.card.setting
    write_template("viewer.html", out, setting=setting, seed=seed, data=data, passages=passages)


def first_shown(mention_starts: Sequence[np.ndarray]) -> int:
    """Return the index of the document to open at: the one with most mentions on its first screen.

    `mention_starts` has a mask per document. A tie goes to the one with most mentions in all.
    """
    counts = [(mask[:_TOKENS_ON_A_SCREEN].sum(), mask.sum()) for mask in mention_starts]
    return counts.index(max(counts))


def _run_data(results: Results, run: RunRecord) -> dict[str, Any]:
    """Return what the HTML viewer shows of one run's first seed, mostly as lists by token.

    "gold", "greedy" and "marginal" are surprisals in bits, with the entity labels given, guessed
    and summed out. "unknown" marks unknown words, and "title" and "scale" are strings. An entity
    model adds "p_mention", the probability of being in a mention, and its predicted mentions and
    entities.
    """
    rows = results.scores(run)[0].rows
    data: dict[str, Any] = {"title": run.title, "unknown": rows["unknown"].astype(int).tolist()}
    data["scale"] = run.unit.noun
    for protocol in ("marginal", "gold", "greedy"):
        data[protocol] = (rows[f"nll_{protocol}"].astype(float) / np.log(2)).round(1).tolist()
    if run.has_entities:
        data["p_mention"] = rows["p_mention"].astype(float).round(2).tolist()
        data |= {name: rows[name].astype(int).tolist() for name in _DECISION_COLUMNS}
    return data
