from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pipeline.measures import ratios as metrics
from pipeline.measures.bootstrap import Bootstrap, Estimate
from pipeline.measures.forecasts import forecast, scopes
from pipeline.measures.frame import Basis, Measured, flat_figures, measure_table
from pipeline.measures.groups import baseline_choices, token_groups
from pipeline.report.claims import CONTRADICTED, HOLDS, INCONCLUSIVE, judge
from pipeline.tokens.encoding import EncodedDocument
from tests.helpers import params_with

REPORT = params_with({"report.resamples": 4000, "report.confidence": 0.95}).report


def test_the_interval_is_scipys_over_documents_not_tokens():
    generator = np.random.default_rng(0)
    sizes, levels = generator.integers(5, 50, 40), generator.normal(4, 0.3, 40)
    losses = metrics.perplexity(np.repeat(levels, sizes))
    ours = Bootstrap(np.repeat(np.arange(40), sizes), REPORT).estimate([losses])
    theirs = stats.bootstrap(
        (levels, sizes),
        lambda level, size: np.exp(np.average(level, weights=size)),
        paired=True,
        method="percentile",
        random_state=generator,
    )
    assert ours.value == pytest.approx(losses.value())
    assert ours.interval() == pytest.approx(tuple(theirs.confidence_interval), rel=0.006)


def test_pairing_resolves_a_small_steady_difference():
    losses, bootstrap = np.random.default_rng(0).normal(4, 1, 30), Bootstrap(np.arange(30), REPORT)
    better, worse = (bootstrap.estimate([metrics.perplexity(losses + gap)]) for gap in (0, 0.01))
    assert better.interval()[1] > worse.interval()[0]
    assert (judge([better - worse], -1), judge([better - worse], 1)) == (HOLDS, CONTRADICTED)


def test_one_document_gives_no_interval():
    only_first = metrics.mean(np.ones(4), np.array([True, True, False, False]))
    estimate = Bootstrap(np.array([0, 0, 1, 2]), REPORT).estimate([only_first])
    assert (estimate.value, estimate.interval()) == (1, None)
    assert judge([estimate], 1) == INCONCLUSIVE


def around(*seeds):
    return Estimate(np.array(seeds)[:, None] + np.array([0, *np.linspace(-1, 1, 201)]), 0.95)


def test_the_spread_over_seeds_is_carried_into_a_verdict():
    steady, scattered = around(2, 2, 2), around(1, 2, 3)
    assert steady.interval() == pytest.approx(scattered.interval()) == (1.05, 2.95)
    assert scattered.seed_sd == 1
    margin = np.hypot(0.95, 4.303 / 3**0.5)  # t with two degrees of freedom
    assert scattered.cautious_interval() == pytest.approx((2 - margin, 2 + margin), abs=1e-3)
    assert (judge([steady], 1), judge([scattered], 1)) == (HOLDS, INCONCLUSIVE)


def test_a_gap_that_more_particles_might_close_is_inconclusive():
    filtered, plain = replace(around(1.5), may_be_high_by=0.7), Estimate(np.zeros((1, 202)), 0.95)
    assert judge([around(1.5) - plain], -1) == CONTRADICTED
    assert judge([filtered - plain], -1) == judge([plain - filtered], 1) == INCONCLUSIVE
    assert judge([replace(around(-1.5), may_be_high_by=0.7) - plain], -1) == HOLDS


def test_the_first_token_scope_is_chosen_by_the_token_before():
    rows = {"referent": np.array([0, 1, 2, 0, 2, 1]), "token": np.array([0, 1, 2, 3, 4, 0])}
    assert scopes(rows)["first"].tolist() == [True, True, False, False, True, True]


def test_a_claim_needs_all_its_comparisons():
    assert judge([around(2), around(0.5)], 1) == INCONCLUSIVE
    assert judge([around(2), around(0.5), around(-2)], 1) == CONTRADICTED


def test_average_precision_and_calibration_on_paper():
    rows = {"p_mention": np.array([0.9, 0.8, 0.7, 0.1, 1.0]), "referent": np.array([1, 0, 2, 0, 0])}
    found = forecast(rows, np.arange(5) < 4, Bootstrap(np.arange(5), REPORT), bins=2)
    assert found.average_precision()[0] == pytest.approx((1 + 2 / 3) / 2)
    assert found.calibration_error()[0] == pytest.approx((0.4 + 0.1) / 4)


def test_baseline_choices_on_paper():
    # One-token mentions of A A B B' (two tokens) C A, then a second document.
    spans = np.array([[0, 0, 0], [1, 1, 0], [2, 3, 1], [4, 4, 2], [5, 5, 0]])
    labels = [
        EncodedDocument(0, np.zeros(size), each).labels()
        for size, each in ((6, spans), (1, spans[:1]))
    ]
    rows = {
        name: np.concatenate([getattr(each, name) for each in labels]) for name in labels[0]._fields
    }
    choices = baseline_choices(rows | {"document": np.array([0] * 6 + [1]), "token": np.arange(7)})
    assert choices["always new"].tolist() == [1] * 7
    assert choices["most recent"].tolist() == [1, 2, 2, 3, 3, 4, 1]
    assert choices["most frequent"].tolist() == [1, 2, 2, 2, 2, 2, 1]


@pytest.mark.parametrize(
    ("words", "tags", "form"),
    [
        ("her", "PRP$", "pronoun"),
        ("her cat", "PRON NOUN", "other"),
        ("Mary 's", "NNP POS", "name"),
        ("Mary 's cat", "PROPN PART NOUN", "other"),
        ("the actor Tom Hanks", "DT NN NNP NNP", "name"),
    ],
)
def test_the_report_groups_a_mention_by_the_form_that_scoring_gives_it(words, tags, form):
    table = pd.DataFrame({"word": words.split(), "tag": tags.split()})
    places = np.arange(len(table))
    rows = dict.fromkeys(("document", "entity", "referent"), np.ones_like(places))
    rows |= {"token": places, "offset": places, "length": len(table) - places, "is_end": places < 0}
    assert [group for by, group in token_groups(table, {}, rows) if by == "form"] == [form]


def measured(run, value, **basis):
    names = "ppl_all", "ppl_marginal", "f1", "ppl_per_token"
    return Measured(run, dict.fromkeys(names, around(value)), Basis(**basis))


@pytest.mark.parametrize(
    ("basis", "measures"),
    [
        ({}, {"ppl_all", "ppl_marginal", "f1", "ppl_per_token"}),
        ({"text": "other"}, set()),
        ({"vocabulary": "other"}, {"f1", "ppl_per_token"}),
        ({"labels": "other"}, {"ppl_marginal", "ppl_per_token"}),
        ({"network_tokens": "other"}, {"ppl_all", "ppl_marginal", "f1"}),
    ],
)
def test_two_runs_are_paired_only_in_what_means_the_same_for_both(basis, measures):
    first, second = measured("first", 1), measured("second", 3, **basis)
    table = measure_table([second], lambda run, measure: first).set_index("measure")
    assert table["difference"].dropna().to_dict() == dict.fromkeys(measures, 2)


def test_flat_figures_leave_out_what_was_not_measured():
    table = measure_table([Measured("run", {"count": Estimate.exact(4), "f1": around(2)})])
    assert flat_figures(table, {"f1": 2}) == {"count": 4, "f1": 2, "f1_low": 1.05, "f1_high": 2.95}
