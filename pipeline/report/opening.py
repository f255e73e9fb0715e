"""How a report begins: the answer to its question, the main finding, and what is reproduced."""

from collections.abc import Mapping

from pipeline.measures.bootstrap import Estimate
from pipeline.measures.named import LossUnit
from pipeline.report import published
from pipeline.report.claims import HOLDS, LOWER, judge, why_no_verdict
from pipeline.report.notes import comparability_note, joined_with_and
from pipeline.report.scorecard import RunRecord, Scorecard

QUESTION = "Does a language model gain from tracking who and what a text is about?"


def answer(card: Scorecard, unit: LossUnit) -> str:
    """Return three sentences that say whether a language model gains from tracking entities.

    Each entity model whose loss is in `unit` is set against the most similar run without entities.
    """
    pairs = [
        (run, card.runs[run.counterpart])
        for run in card.runs_in(unit)
        if run.has_entities and run.counterpart and not card.runs[run.counterpart].has_entities
    ]
    if not pairs:
        return "These runs cannot say, since none has both entities and a plain counterpart."

    def changes(protocol: str) -> dict[str, Estimate]:
        """Return each entity model's loss minus its counterpart's, by the model's title."""
        loss = unit.name(protocol)
        return {run.title: card[run.name][loss] - card[plain.name][loss] for run, plain in pairs}

    fair = changes("marginal")
    gaining = [title for title, change in fair.items() if judge([change], LOWER) == HOLDS]
    over_seeds = f"Over {len(card.seeds)} seeds"
    if reason := why_no_verdict(card, [run for pair in pairs for run in pair]):
        conclusion = f"There is no verdict, since {reason}."
    elif gaining:
        winners = joined_with_and(gaining)
        conclusion = f"{over_seeds}, the gain without labels is measurable for {winners}."
    else:
        conclusion = f"{over_seeds}, no entity model gains measurably without labels."
    first_plain, *other_plain = {plain.title for _, plain in pairs}
    against = "their plain counterparts" if other_plain else first_plain
    return (
        f"{conclusion} Shown the true labels (gold), entity models differ from {against} in "
        f"{unit.noun} by {_range_of(changes('gold'), unit)}, where below zero is a gain. Without "
        f"labels (marginal), they differ by {_range_of(fair, unit)}."
    )


def _range_of(changes: Mapping[str, Estimate], unit: LossUnit) -> str:
    """Return the range of the models' changes in loss, as "-1.8 (YangLM) to +8.7 (EntityNLM)".

    `changes` has the change for each model's title.
    """
    titles = sorted(changes, key=lambda title: changes[title].value)
    ends = dict.fromkeys((titles[0], titles[-1]))
    return " to ".join(f"{changes[title].value:+.{unit.decimals - 1}f} ({title})" for title in ends)


def mention_bit_control(card: Scorecard) -> RunRecord | None:
    """Return the run RNN-64 if it was also scored as a control, and otherwise None.

    As a control, it is told only whether each word is in a gold mention (the mention bit).
    """
    run = card.paper_runs().get("rnn_small")
    return run if run and "ppl_mention_bit" in card[run.name] else None


def mention_bit_finding(card: Scorecard) -> str:
    """Return a paragraph on what RNN-64 gains from being told whether each word is in a mention.

    It sets that beside the published gain of YangLM. It is empty if this control was not scored,
    and draws a conclusion only where the runs can bear one.
    """
    run = mention_bit_control(card)
    if run is None:
        return ""
    with_bit, without = card[run.name]["ppl_mention_bit"], card[run.name]["ppl_all"]
    gain = 1 - (with_bit / without).value
    figures = published.FIGURES
    published_gain = 1 - figures["yanglm"]["ppl_all"] / figures["rnn_small"]["ppl_all"]
    finding = (
        f"The published YangLM has a {published_gain:.0%} lower perplexity than RNN-64. In the "
        "authors' code, it can use only one bit of each true label: whether the word is in a "
        f"mention. Given that bit and no entities, our {run.title} gains {gain:.0%}."
    )
    is_sure = not why_no_verdict(card, [run]) and judge([with_bit - without], LOWER) == HOLDS
    if is_sure and gain > published_gain / 2:
        finding += (
            " So we infer that this leaked bit is enough to explain most of the published gain."
        )
    if yanglm := card.paper_runs().get("yanglm"):
        change = (card[yanglm.name]["ppl_all"] / without).value - 1
        verb = "loses" if change > 0 else "gains"
        finding += f" Our own YangLM, which is told the whole label, {verb} {abs(change):.0%}."
    return finding


def sources(card: Scorecard) -> str:
    """Return a paragraph that says what is reproduced, on which text, and with which models."""
    sentences = [
        "This reproduces Kunz and Hardmeier (2019), Entity Decisions in Neural Language Modelling.",
        '"The thesis" is Kunz\'s longer account of the same work.',
        f"The figures are for {card.setting}.",
        comparability_note(card),
    ]
    if any(run.paper_model and not run.is_by_the_text for run in card.entity_runs):
        sentences.append(
            "Unless they are marked as by the text, the paper's entity models follow the authors' "
            "code, which made the published figures and differs from the paper's text."
        )
    for left_out, kept in card.identical_runs.items():
        sentences.append(f"The runs {kept} and {left_out} are one model.")
    return " ".join(sentences)
