"""A verdict needs real text, three seeds and whole runs of the models that the claim speaks of."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline.config import load_params
from pipeline.measures.named import PERPLEXITY
from pipeline.report import opening, published
from pipeline.report.claims import claim_tables, tally
from pipeline.report.fair_tables import differences_table
from pipeline.report.figures.paper import table4
from pipeline.report.figures.style import looks_of
from pipeline.report.overview import overview_tables
from pipeline.report.paper_tables import paper_tables
from pipeline.report.results import load_results
from pipeline.report.studies import comparisons
from pipeline.report.studies.page import PageRequest, StudyResults, write_study_page
from pipeline.report.studies.verdicts import claim_outcomes, one_claim
from pipeline.training.configure import resolve_run
from tests.helpers import PAPER_RUNS, params_with

AS_AUTHORS = {
    "runs.yanglm.stored_state": "before",
    "runs.setlm.stored_state": "before",
    "runs.entitynlm.choose_at_every_word": True,
}


@pytest.fixture(scope="module")
def results(finished_project):
    return load_results(load_params(finished_project / "params.yaml"), finished_project)


def as_if_trained_with(results, changes=None, seeds=3, epochs=25, best_epoch=2, copies=None):
    """Return the same scores under other settings, as if the text were real.

    Seeds past the second repeat the first two. `copies` maps further runs to those that they copy.
    """
    originals = {name: name for name in results.runs} | (copies or {})
    entries = {name: dict(PAPER_RUNS[original]) for name, original in originals.items()}
    params = params_with(
        {"runs": entries, "seeds": list(range(seeds))} | AS_AUTHORS | (changes or {})
    )
    runs = {}
    for name, original in originals.items():
        run = results.runs[original]
        history = run.seeds[0].history.iloc[[0] * epochs]
        its_seeds = [
            replace(seed, history=history, best_epoch=best_epoch) for seed in run.seeds * 2
        ]
        settings = resolve_run(params, name).model_dump()
        title = run.title if name == original else name
        runs[name] = replace(
            run, name=name, title=title, settings=settings, seeds=its_seeds[:seeds]
        )
    return replace(results, params=params, runs=runs, corpus=results.corpus | {"synthetic": False})


def frame(table):
    return pd.DataFrame(table.rows, columns=table.columns)


def claims_of(card):
    return frame(claim_tables(card)[1]).set_index("Claim")


def verdicts_of(card):
    return frame(claim_tables(card)[2])


def shift(card, run, measure, by, of=("rnn_small", "ppl_all")):
    """Make a run's measure equal to another estimate plus `by`, in every resample."""
    base = card[of[0]][of[1]]
    card[run][measure] = replace(base, values=base.values + by)


def test_with_three_seeds_every_claim_is_judged_and_agrees_with_its_intervals(results):
    verdicts = verdicts_of(as_if_trained_with(results).card)
    assert (verdicts["Claim"].nunique(), len(verdicts)) == (10, 21)
    for row in verdicts[verdicts["Claim"].str.contains("beat")].itertuples():
        low, high = np.array(re.findall(r"\[(\S+), (\S+)\]", row[4]), dtype=float).T
        if low.all() and high.all():
            resolved = "holds" if (high < 0).all() else "inconclusive"
            assert row.Verdict == ("contradicted" if (low > 0).any() else resolved)


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ({"seeds": 2}, "it takes 3 seeds"),
        ({"epochs": 1, "best_epoch": 1}, "the training of RNN-64, .* was cut short"),
    ],
)
def test_too_few_seeds_or_epochs_give_differences_but_no_verdict(results, how, reason):
    card = as_if_trained_with(results, **how).card
    verdicts = verdicts_of(card)
    assert set(verdicts["Verdict"]) == {"no verdict"}
    assert verdicts["Our differences"].str.contains(r"\[.*\]").all()
    assert re.match(f"There is no verdict on the paper's claims, since {reason}", tally(card))
    assert re.match("There is no verdict, since", opening.answer(card, PERPLEXITY))
    assert "we infer" not in opening.mention_bit_finding(card)


def test_synthetic_stories_give_no_verdict(results):
    card = replace(as_if_trained_with(results), corpus=results.corpus).card
    assert tally(card).endswith("since the text is synthetic.")


def test_a_run_that_patience_ended_was_not_cut_short(results):
    card = as_if_trained_with(results, epochs=5, best_epoch=2).card
    assert "no verdict" not in set(claims_of(card)["Outcome"])


def test_a_model_that_was_still_improving_is_named_beside_its_claim(results):
    card = as_if_trained_with(results, epochs=25, best_epoch=25).card
    assert "RNN-512 was still improving" in claims_of(card).loc["RNN-512 beats all", "By model"]
    assert "improving" not in "".join(claims_of(as_if_trained_with(results).card)["By model"])


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_difference_has_one_interval_in_all_tables(results, seeds):
    card = as_if_trained_with(results, seeds=seeds).card
    differences = frame(differences_table(card, PERPLEXITY)).set_index(["Model", "Minus"])
    verdicts = verdicts_of(card).set_index(["Claim", "Measure"])
    for protocol in ("gold", "marginal"):
        shown = verdicts.loc[("YangLM and SetLM beat RNN-64", f"{protocol} perplexity")]
        line = f"YangLM - RNN-64: {differences.loc[('YangLM', 'RNN-64'), protocol]}"
        assert line in shown["Our differences"].splitlines()


def test_at_another_size_only_the_model_that_has_it_keeps_its_published_figures(results):
    resized = as_if_trained_with(results, {"model.hidden": 128})
    assert not any(table.rows for table in claim_tables(resized.card))
    for table in paper_tables(resized):
        if table.name == "table3_all_tokens":  # The paper has no such count.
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


def test_the_opening_gives_the_range_of_changes(results):
    card = as_if_trained_with(results, seeds=1).card
    sentences = opening.answer(card, PERPLEXITY).split(". ")[1:]
    for name, sentence in zip(("ppl_all", "ppl_marginal"), sentences, strict=True):
        plain = card["rnn_small"][name].value
        gaps = [card[run.name][name].value - plain for run in card.entity_runs]
        shown = list(map(float, re.findall(r"([+-][\d.]+) \(", sentence)))
        assert shown == pytest.approx([min(gaps), max(gaps)], abs=0.051)


def test_with_three_seeds_the_opening_names_the_models_that_gain(results):
    card = as_if_trained_with(results).card
    for run, change in {"yanglm": 0, "entitynlm": 1, "setlm": -1}.items():
        shift(card, run, "ppl_marginal", change)
    assert "without labels is measurable for SetLM. " in opening.answer(card, PERPLEXITY)


@pytest.mark.parametrize(("factor", "is_inferred"), [(0.9, True), (0.97, False)])
def test_the_leak_explains_the_published_gain_only_if_it_is_most_of_it(
    results, factor, is_inferred
):
    card = as_if_trained_with(results).card
    plain = card["rnn_small"]["ppl_all"]
    card["rnn_small"]["ppl_mention_bit"] = replace(plain, values=plain.values * factor)
    finding = opening.mention_bit_finding(card)
    assert f"gains {1 - factor:.0%}." in finding
    assert ("we infer" in finding) == is_inferred
    card["yanglm"]["ppl_all"] = replace(plain, values=plain.values * 1.04)
    assert opening.mention_bit_finding(card).endswith("told the whole label, loses 4%.")


@pytest.mark.parametrize(
    ("yanglm", "setlm", "outcome", "by_model"),
    [
        (-1, -1, "holds", "YangLM: holds\nSetLM: holds"),
        (-1, 0, "inconclusive", "YangLM: holds\nSetLM: inconclusive"),
        (-1, 1, "contradicted", "YangLM: holds\nSetLM: contradicted"),
    ],
)
def test_an_outcome_is_that_of_the_authors_definition_alone(
    results, yanglm, setlm, outcome, by_model
):
    copies = {"yanglm_text": "yanglm", "setlm_text": "setlm"}
    card = as_if_trained_with(results, copies=copies).card
    for run, change in {"yanglm": yanglm, "setlm": setlm}.items():
        shift(card, run, "ppl_all", change)
        shift(card, run, "ppl_marginal", 1)
        shift(card, f"{run}_text", "ppl_all", 1)
    row = claims_of(card).loc["YangLM and SetLM beat RNN-64"]
    assert (row["Outcome"], row["By model"]) == (outcome, by_model)
    assert "gold perplexity, models by the text: contradicted" in row["Under other definitions"]


def test_setlms_choice_counts_where_it_says_yes_as_in_the_paper(results):
    card, base = as_if_trained_with(results).card, ("entitynlm", "choice_accuracy")
    shift(card, "yanglm", "choice_accuracy", -0.1, base)
    shift(card, "setlm", "choice_accuracy", -0.1, base)
    shift(card, "setlm", "choice_when_yes", 0.1, base)
    row = claims_of(card).loc["EntityNLM chooses entities best"]
    assert row["By model"] == "against YangLM: holds\nagainst SetLM: contradicted"
    assert "all mention tokens (%): holds" in row["Under other definitions"]


def test_a_study_says_which_outcome_depends_on_the_condition(results):
    def card_where_entitynlm_leads(by, condition):
        card = replace(as_if_trained_with(results).card, condition=condition)
        shift(card, "yanglm", "choice_accuracy", -by, ("entitynlm", "choice_accuracy"))
        return card

    ahead, level = card_where_entitynlm_leads(0.1, "ours"), card_where_entitynlm_leads(0, "theirs")
    assert claim_outcomes([ahead, level]).table.finding.startswith(
        'The claim "EntityNLM chooses entities best" (against YangLM) holds in "ours" and is '
        'inconclusive in "theirs".'
    )
    alike = claim_outcomes([ahead, card_where_entitynlm_leads(0.2, "more")]).table.finding
    assert alike == f"No outcome depends on the condition. {tally(ahead)}"
    assert claim_outcomes([ahead]).table.finding == tally(ahead)


def test_a_study_of_one_claim_gives_its_outcome_by_model_and_draws_its_differences(results):
    claim, base = "EntityNLM chooses entities best", ("entitynlm", "choice_accuracy")
    cards = [replace(as_if_trained_with(results).card, condition=name) for name in "ab"]
    for card, setlm in zip(cards, (0.25, -0.25), strict=True):
        shift(card, "yanglm", "choice_accuracy", -0.125, base)
        shift(card, "setlm", "choice_when_yes", setlm, base)
    table, figure, _ = one_claim(cards, claim, looks_of(cards[0].runs.values()))
    assert table.finding == (
        f'The paper\'s claim is "{claim}". In "a" it holds against YangLM, and is contradicted '
        'against SetLM. In "b" it holds against YangLM and SetLM.'
    )
    dots = [line for line in figure.axes[0].lines if line.get_marker() == "D"]
    assert [dot.get_xdata()[0] for dot in dots] == pytest.approx([12.5, -25, 12.5, 25])


def test_a_studys_page_opens_with_its_claim_or_else_with_the_control(results, tmp_path):
    def opening_of(name, seeds=3, **request):
        card = replace(as_if_trained_with(results, seeds=seeds).card, condition="a")
        (folder := tmp_path / name).mkdir()
        write_study_page(PageRequest("A", ["verdicts"], **request), StudyResults([card]), folder)
        return re.split(r"\(figures/(\w+)", (folder / "README.md").read_text())[:2]

    words, picture = opening_of("one", seeds=2, claim="RNN-512 beats all")
    assert picture == "claim"
    assert "Here there is no verdict, since it takes 3 seeds" in words
    assert "lowest perplexity" not in words
    words, _ = opening_of("untested", claim="Entity models do not gain from size")
    assert "Here it is not tested, since a model that it speaks of was not trained." in words
    words, picture = opening_of("all")
    assert picture == "mention_bit"
    assert words.index("only one bit") < words.index("Of the paper's 11 claims")


def test_a_studys_finding_names_the_runs_that_gain_and_lose(results):
    card = as_if_trained_with(results).card
    for run, change in {"rnn_large": -50, "yanglm": 50, "entitynlm": 50, "setlm": 0}.items():
        shift(card, run, "ppl_marginal", change, ("rnn_small", "ppl_marginal"))
    looks = looks_of(card.runs.values())
    assert comparisons.contender([card], "rnn_small", looks).table.finding == (
        "The loss of RNN-64 without labels is lower than that of YangLM and EntityNLM. It is "
        "higher than that of RNN-512. It is not measurably different from that of SetLM."
    )


def test_the_overview_has_the_control_and_sets_like_beside_like(results):
    card = as_if_trained_with(results).card
    losses, decisions = (frame(table).set_index("Model") for table in overview_tables(card))
    control = losses.iloc[1]
    assert control.name == "RNN-64 with the mention bit"
    assert control["Gold"].value == card["rnn_small"]["ppl_mention_bit"].value
    assert control["Marginal"] is None
    assert decisions.loc["YangLM", "Choice"].published.value == 0.658
    assert decisions.loc["SetLM", "Choice"].published is None


def test_the_chart_puts_each_published_choice_beside_the_count_that_matches_it(results):
    published_by_panel = {
        axis.get_title(): [
            line.get_xdata()[0] for line in axis.lines if line.get_markerfacecolor() == "white"
        ]
        for axis in table4(as_if_trained_with(results).card).axes
    }
    assert published_by_panel == {
        "All mention tokens": pytest.approx([65.8, 67.8]),
        "Where it says yes": pytest.approx([65.1]),
        "First tokens": [],
    }


def test_the_claim_about_size_is_tested_only_where_larger_models_were_trained(results):
    claim = "Entity models do not gain from size"
    assert claims_of(as_if_trained_with(results).card).loc[claim, "Outcome"] == "not tested"
    copies = {f"{kind}_large": kind for kind in published.ENTITY_MODELS}
    changes = {f"runs.{name}.hidden": 256 for name in copies}
    changes |= {key.replace("lm.", "lm_large."): value for key, value in AS_AUTHORS.items()}
    card = as_if_trained_with(results, changes, copies=copies).card
    for large, small in copies.items():
        shift(card, large, "ppl_all", 1, (small, "ppl_all"))
    assert claims_of(card).loc[claim, "Outcome"] == "holds"
