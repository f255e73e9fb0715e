"""A verdict needs three seeds, and it and a published figure need the model that they speak of."""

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
from pipeline.report.verdicts import verdicts_table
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


def frame(table):
    return pd.DataFrame(table.rows, columns=table.columns)


def test_with_three_seeds_every_claim_is_judged_and_agrees_with_its_intervals(results):
    verdicts = frame(verdicts_table(as_if_trained_with(results, {}, seeds=3)))
    assert (verdicts["Claim"].nunique(), len(verdicts), verdicts.shape[1]) == (8, 13, 5)
    for row in verdicts[verdicts["Measure"].str.contains("perplexity")].itertuples():
        low, high = np.array(re.findall(r"\[(\S+), (\S+)\]", row[4]), dtype=float).T
        if low.all() and high.all():
            resolved = "holds" if (high < 0).all() else "not resolved"
            assert row.Verdict == ("reversed" if (low > 0).any() else resolved)


def test_with_two_seeds_there_are_differences_and_no_verdict(finished_project):
    verdicts = pd.read_csv(finished_project / "reports/tables/verdicts.csv")
    assert verdicts["Verdict"].tolist() == ["too few seeds"] * 13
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
    for name, sentence in zip(("ppl_all", "ppl_marginal"), text.split(". "), strict=False):
        plain = measures["rnn_small"][name].value
        gaps = [measures[run.name][name].value - plain for run in results.entity_runs]
        shown = list(map(float, re.findall(r"([+-][\d.]+) \(", sentence)))
        assert shown == pytest.approx([min(gaps), max(gaps)], abs=0.051)
    assert text.endswith("so this run passes no verdict.")


def test_with_three_seeds_the_opening_names_the_models_that_gain(results):
    measures = as_if_trained_with(results, {}, seeds=3)
    plain = measures["rnn_small"]["ppl_marginal"]
    for run, change in {"yanglm": 0, "entitynlm": 1, "setlm": -1}.items():
        measures[run]["ppl_marginal"] = replace(plain, values=plain.values + change)
    assert opening.answer(measures).endswith("fair test is measurable for SetLM.")
