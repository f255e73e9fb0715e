"""A verdict needs three seeds, and it and a published figure need the model that they speak of."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline.config import load_params
from pipeline.report import opening, published
from pipeline.report.fair_tables import differences_table
from pipeline.report.measures import Measures
from pipeline.report.paper_tables import paper_tables
from pipeline.report.results import load_results
from pipeline.report.verdicts import claim_tables
from pipeline.training.configure import resolve_run
from tests.helpers import PAPER_RUNS, params_with


@pytest.fixture(scope="module")
def results(finished_project):
    return load_results(load_params(finished_project / "params.yaml"), finished_project)


def as_if_trained_with(results, changes, seeds=1):
    """The same scores under other settings. Seeds past the second repeat the first two."""
    params = params_with({"runs": PAPER_RUNS, "seeds": list(range(seeds))} | changes)
    runs = {
        name: replace(
            run, settings=resolve_run(params, name).model_dump(), seeds=(run.seeds * 2)[:seeds]
        )
        for name, run in results.runs.items()
    }
    return Measures(replace(results, params=params, runs=runs))


def verdicts_table(measures):
    return claim_tables(measures)[1]


def frame(table):
    return pd.DataFrame(table.rows, columns=table.columns)


def test_with_three_seeds_every_claim_is_judged_and_agrees_with_its_intervals(results):
    verdicts = frame(verdicts_table(as_if_trained_with(results, {}, seeds=3)))
    assert (verdicts["Claim"].nunique(), len(verdicts), verdicts.shape[1]) == (9, 17, 5)
    for row in verdicts[verdicts["Claim"].str.contains("beat")].itertuples():
        low, high = np.array(re.findall(r"\[(\S+), (\S+)\]", row[4]), dtype=float).T
        if low.all() and high.all():
            resolved = "holds" if (high < 0).all() else "not resolved"
            assert row.Verdict == ("reversed" if (low > 0).any() else resolved)


def test_with_two_seeds_there_are_differences_and_no_verdict(finished_project):
    verdicts = pd.read_csv(finished_project / "reports/tables/verdicts.csv")
    assert verdicts["Verdict"].tolist() == ["too few seeds"] * 17
    assert verdicts["Our differences"].str.contains(r"\[.*\]").all()
    assert not verdicts.columns.str.contains("study").any()  # it ran on other text


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_difference_has_one_interval_in_all_tables(results, seeds):
    measures = as_if_trained_with(results, {}, seeds)
    differences = frame(differences_table(measures)).set_index(["Model", "Minus"])
    verdicts = frame(verdicts_table(measures)).set_index(["Claim", "Measure"])
    for protocol in ("gold", "marginal"):
        shown = verdicts.loc[("YangLM and SetLM beat RNN-64", f"{protocol} perplexity")]
        line = f"YangLM - RNN-64: {differences.loc[('YangLM', 'RNN-64'), protocol]}"
        assert line in shown["Our differences"].splitlines()


def test_at_another_size_only_the_model_that_has_it_keeps_its_published_figures(results):
    measures = as_if_trained_with(results, {"model.hidden": 128}, seeds=3)
    assert not verdicts_table(measures).rows
    for table in paper_tables(measures):
        if table.name == "table3_all_tokens":  # the paper has no such count
            continue
        rows = frame(table).set_index("Model").filter(like="Published").dropna(how="all")
        assert set(rows.index) - {"Gold", "EntityNLM (Ji et al.)"} == {"EntityNLM"}


@pytest.mark.parametrize(
    ("entry", "model"),
    [
        ({"kind": "rnn", "hidden": 512, "learning_rate": 0.1}, "rnn_large"),
        ({"kind": "rnn", "hidden": 64, "layers": 2}, None),
        ({"kind": "setlm", "hidden": 48, "distance_buckets": 4}, None),
        (PAPER_RUNS["entitynlm"] | {"predict_length": False}, None),
    ],
)
def test_a_run_is_one_of_the_papers_models_by_its_settings_and_not_its_name(entry, model):
    run = resolve_run(params_with({"runs.yanglm": entry | {"epochs": 1}}), "yanglm")
    assert published.model_of(run.model.model_dump()) == model


def test_the_opening_gives_the_range_of_changes_and_no_verdict_of_one_seed(results):
    measures = as_if_trained_with(results, {"corpus.source": "pipeline/sources/ontogum.yaml"})
    text = opening.answer(measures)
    for name, sentence in zip(("ppl_all", "ppl_marginal"), text.split(". ")[1:], strict=True):
        plain = measures["rnn_small"][name].value
        gaps = [measures[run.name][name].value - plain for run in results.entity_runs]
        shown = list(map(float, re.findall(r"([+-][\d.]+) \(", sentence)))
        assert shown == pytest.approx([min(gaps), max(gaps)], abs=0.051)
    assert text.startswith(
        "With one seed, a difference may be the luck of training, so there is no"
    )


def test_with_three_seeds_the_opening_names_the_models_that_gain(results):
    measures = as_if_trained_with(results, {}, seeds=3)
    plain = measures["rnn_small"]["ppl_marginal"]
    for run, change in {"yanglm": 0, "entitynlm": 1, "setlm": -1}.items():
        measures[run]["ppl_marginal"] = replace(plain, values=plain.values + change)
    assert "fair test is measurable for SetLM. " in opening.answer(measures)


@pytest.mark.parametrize(
    ("gold", "marginal", "by_the_text", "outcome"),
    [
        (-1, -1, -1, "reproduced"),
        (-1, 1, -1, "reproduced only with the authors' definitions"),
        (-1, -1, 0, "reproduced only with the authors' definitions"),
        (0, -1, -1, "not reproduced"),
        (1, -1, -1, "not reproduced"),
    ],
)
def test_a_claims_outcome_follows_from_each_definition(
    results, gold, marginal, by_the_text, outcome
):
    twice = {**results.runs, **{f"{n}_text": results.runs[n] for n in ("yanglm", "setlm")}}
    runs = {name: replace(run, name=name) for name, run in twice.items()}
    entries = {name: PAPER_RUNS[name.removesuffix("_text")] for name in runs}
    as_authors = {f"runs.{name}.stored_state": "before" for name in ("yanglm", "setlm")}
    changes = {"runs": json.loads(json.dumps(entries))} | as_authors
    measures = as_if_trained_with(replace(results, runs=runs), changes, seeds=3)
    plain = measures["rnn_small"]["ppl_all"]
    for run in "yanglm", "setlm":
        for name, change in ("ppl_all", gold), ("ppl_marginal", marginal):
            measures[run][name] = replace(plain, values=plain.values + change)
            measures[f"{run}_text"][name] = replace(plain, values=plain.values + by_the_text)
    claims = frame(claim_tables(measures)[0]).set_index("Claim")
    found = claims.loc["YangLM and SetLM beat RNN-64"]
    assert found["Outcome"] == outcome
    assert f"RNN-64: {gold:+.2f} [{gold:+.2f}, {gold:+.2f}]" in found["As the authors measured"]
