"""Every named measure of a model, from its row per token.

There are two steps. `seed_sums` reduces one seed's rows to sums per document, which hold no text
and are small enough to keep. `estimates_from` turns the sums of all seeds into estimates.

A new measure is a ratio in `_ratios`, and a line in `DECIMALS` if metrics.json is to have it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.measures import ratios
from pipeline.measures.bootstrap import Bootstrap, Estimate
from pipeline.measures.ratios import Ratio, TokenRows

# A protocol says where a model's decisions come from while its words are scored.
PROTOCOLS = ("gold", "greedy", "joint", "marginal")
# This is scored like a protocol: a plain model is told only whether each word is in a mention.
MENTION_BIT = "mention_bit"


class LossUnit(NamedTuple):
    """How a run's loss is given. Losses in different units never meet in a table or on an axis.

    A closed vocabulary pays for all rare words with one `<unk>`, so its perplexity is lower than
    that of any model that has to spell them. Models that spell are measured in bits per word.
    """

    noun: str
    names: tuple[str, ...]  # the measure's name under each of the PROTOCOLS
    decimals: int
    suffix: str  # ends the file names of tables and figures in this unit

    def name(self, protocol: str = "marginal") -> str:
        """Return the name of this unit's loss under `protocol`, such as "ppl_marginal".

        The protocol says how entity labels are treated while words are scored: given ("gold"),
        guessed ("greedy"), paid for too ("joint") or summed out ("marginal").
        """
        return self.names[PROTOCOLS.index(protocol)]


PERPLEXITY = LossUnit("perplexity", ("ppl_all", "ppl_greedy", "ppl_joint", "ppl_marginal"), 2, "")
BITS = LossUnit(
    "bits per word",
    ("bits_per_word_gold", "bits_per_word_greedy", "bits_per_word_joint", "bits_per_word"),
    3,
    "_pieces",
)

REPEATED_NAMES = "bits_per_repeated_name"  # under `marginal`, for a model that spells its words
PER_TOKEN = "ppl_per_token"  # under `marginal`, over the tokens of a pretrained network
GOLD_LENGTH = "gold_length"  # the mean length of the annotated mentions
YES_NO = "precision", "recall", "f1"
# These end the names of the YES_NO measures, for the two ways to count them.
ALL_TOKENS, AT_DECISIONS = "_all_tokens", "_at_decisions"

# The measures that metrics.json and `compare` give, each with the decimals that it is rounded to
DECIMALS = {
    **dict.fromkeys(("ppl_all", "ppl_entity", "ppl_other"), 2),
    **dict.fromkeys(("ppl_ratio", "ppl_ratio_known"), 3),
    **dict.fromkeys(("ppl_greedy", "ppl_joint", "ppl_marginal", "ppl_mention_bit", PER_TOKEN), 2),
    **dict.fromkeys((*reversed(BITS.names), REPEATED_NAMES), 3),
    **dict.fromkeys((*YES_NO, "choice_accuracy", "choice_first", "choice_when_yes"), 3),
    **dict.fromkeys((name + ALL_TOKENS for name in YES_NO), 3),
    "mean_length": 2,
    "length_accuracy": 3,
    "length_error": 2,
}

# Table 2's ratio in three ways, each with the parts of the text whose perplexities it divides
_PERPLEXITY_RATIOS = {
    "ratio": ("all", "entity"),
    "ratio_with_starts": ("with_starts", "entity"),
    "ratio_known": ("known", "known_entity"),
}
_SPLIT_BY_MENTIONS = ("gold", "greedy", "marginal", MENTION_BIT)


class SeedScores(NamedTuple):
    """What one training seed scored: the columns of tokens.parquet, and filter.parquet."""

    rows: TokenRows
    filter_runs: pd.DataFrame


@dataclass(frozen=True)
class DocumentSums:
    """One measure's numerator and denominator in each document."""

    numerators: list[float]
    denominators: list[float]
    is_perplexity: bool


@dataclass(frozen=True)
class SeedSums:
    """All that the estimates need from one training seed."""

    measures: dict[str, DocumentSums]
    filter_gain: float  # how much the last step up in particles lowered the marginal loss


def has_labels(rows: TokenRows) -> bool:
    """Return whether the scored text had gold mentions, as opposed to being plain text."""
    return "nll_gold" in rows


def perplexity_name(protocol: str, part: str = "all") -> str:
    """Return the key of a perplexity among the measures, such as "ppl_marginal_entity".

    `protocol` says how entity labels were treated, and `part` which tokens count. The names under
    `gold` (labels given) leave the protocol out, as in `ppl_entity`, since they are the paper's.
    """
    if protocol == "gold":
        return f"ppl_{part}"
    return f"ppl_{protocol}" if part == "all" else f"ppl_{protocol}_{part}"


def group_name(label: str) -> str:
    """Return the measure's name for the perplexity of one group of tokens, without gold labels.

    For the group `label` "17 to 64", it is "ppl_marginal_in 17 to 64".
    """
    return perplexity_name("marginal", f"in {label}")


def seed_sums(
    scores: SeedScores,
    unit: LossUnit,
    repeated_names: np.ndarray,
    groups: Mapping[str, np.ndarray] | None = None,
) -> SeedSums:
    """Return each measure's numerator and denominator per document, for one training seed.

    It covers every measure that the scores have the columns for. `repeated_names` is a mask of the
    tokens. So is each of `groups`, which gets a marginal perplexity of its own under `group_name`.
    """
    rows = scores.rows
    named = _ratios(rows, unit, repeated_names)
    for label, mask in (groups or {}).items():
        named[group_name(label)] = ratios.perplexity(rows["nll_marginal"], mask)
    _, document = np.unique(rows["document"], return_inverse=True)
    sums = {
        name: DocumentSums(
            np.bincount(document, ratio.numerator).tolist(),
            np.bincount(document, ratio.denominator).tolist(),
            ratio.is_perplexity,
        )
        for name, ratio in named.items()
    }
    losses = by_particles([scores], unit)["loss"].tolist() if len(scores.filter_runs) else []
    return SeedSums(sums, losses[-2] - losses[-1] if len(losses) > 1 else 0.0)


def estimates_from(
    seeds: Sequence[SeedSums], unit: LossUnit, bootstrap: Bootstrap
) -> dict[str, Estimate]:
    """Return every measure's value and bootstrap resamples by name, from each seed's document sums.

    `bootstrap` must have one row per document.
    """
    estimates = {}
    for name in seeds[0].measures:
        per_seed = (seed.measures[name] for seed in seeds)
        estimates[name] = bootstrap.estimate(
            [
                Ratio(np.array(s.numerators), np.array(s.denominators), s.is_perplexity)
                for s in per_seed
            ]
        )
    for protocol in _SPLIT_BY_MENTIONS:
        for ratio, parts in _PERPLEXITY_RATIOS.items():
            whole, in_mentions = (perplexity_name(protocol, part) for part in parts)
            if in_mentions in estimates:
                estimates[perplexity_name(protocol, ratio)] = (
                    estimates[whole] / estimates[in_mentions]
                )
    if "f1" in estimates:
        counted = ALL_TOKENS if bootstrap.params.mentions_counted_at == "tokens" else AT_DECISIONS
        estimates |= {name: estimates[name + counted] for name in YES_NO}
    # The particle filter overestimates the loss. What its last step up in particles gained stands
    # in for what still more particles would gain.
    gain = max(0.0, float(np.mean([seed.filter_gain for seed in seeds])))
    estimates[unit.name()] = replace(estimates[unit.name()], may_be_high_by=gain)
    return estimates


def summary(estimates: Mapping[str, Estimate]) -> dict[str, float]:
    """Return a run's entry in metrics.json: the main measures' rounded values, as {"f1": 0.512}.

    DECIMALS lists those measures. A mean over nothing, such as the precision of a model that never
    says yes, is given as 0.
    """
    return {
        name: round(float(np.nan_to_num(estimates[name].value)), decimals)
        for name, decimals in DECIMALS.items()
        if name in estimates
    }


def by_particles(seeds: Sequence[SeedScores], unit: LossUnit) -> pd.DataFrame:
    """Return the estimated loss without gold entity labels, with a row per number of particles.

    A particle filter sums the labels out by sampling, and is run with several random seeds. `loss`
    (in `unit`) and `ess`, the effective sample size, are those of its first seed. `sd` is the
    loss's standard deviation over its seeds. Each is a mean over the training seeds.
    """
    tables = []
    for seed in seeds:
        sums = seed.filter_runs.groupby(["particles", "filter_seed"], sort=False).sum()
        if unit == BITS:
            loss = sums["nll"] / math.log(2) / (~seed.rows["is_end"]).sum()
        else:
            loss = np.exp(sums["nll"] / sums["tokens"])
        losses = loss.groupby("particles")
        effective = (sums["effective_particles"] / sums["tokens"]).groupby("particles")
        columns = {"loss": losses.first(), "sd": losses.std(), "ess": effective.first()}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables).groupby("particles").mean()


def _ratios(rows: TokenRows, unit: LossUnit, repeated_names: np.ndarray) -> dict[str, Ratio]:
    """Return a run's losses and mention metrics by name, such as "ppl_marginal" and "f1".

    Each is a Ratio, which has a numerator and a denominator for each token, to be summed later.
    `repeated_names` is a mask of the proper nouns that occurred earlier in their document.
    """
    named = ratios.paper_metrics(rows) if has_labels(rows) else {}
    if "f1" in named:
        named |= {name + ALL_TOKENS: named[name] for name in YES_NO}
        named |= _further_decision_ratios(rows)
    if unit == BITS:
        decisions = {name: ratio for name, ratio in named.items() if not ratio.is_perplexity}
        return _bit_ratios(rows, repeated_names) | decisions
    named["ppl_marginal"] = ratios.perplexity(rows["nll_marginal"])
    if has_labels(rows):
        for protocol in _SPLIT_BY_MENTIONS:
            if f"nll_{protocol}" in rows:
                named |= _perplexities_by_part(rows, protocol)
    return named


def _perplexities_by_part(rows: TokenRows, protocol: str) -> dict[str, Ratio]:
    """Return by name the perplexities of all tokens, of those in mentions, and of the others.

    The first two also come without <unk>, and the first with a cost-free start token counted for
    each sentence. `protocol` says how entity labels were treated, such as "gold" (given), for which
    the names are "ppl_all", "ppl_entity", "ppl_other" and so on.
    """
    losses, inside, known = rows[f"nll_{protocol}"], ratios.in_mention(rows), ~rows["unknown"]
    parts = {
        "all": ratios.perplexity(losses),
        "entity": ratios.perplexity(losses, inside),
        "other": ratios.perplexity(losses, ~inside),
        "known": ratios.perplexity(losses, known),
        "known_entity": ratios.perplexity(losses, known & inside),
        # A start token that always follows a sentence's end is counted, and costs nothing.
        "with_starts": Ratio(losses, 1 + rows["is_end"], is_perplexity=True),
    }
    return {perplexity_name(protocol, part): ratio for part, ratio in parts.items()}


def _further_decision_ratios(rows: TokenRows) -> dict[str, Ratio]:
    """Return by name the mention metrics that are counted as the paper's authors counted them.

    They are precision, recall and F1 on the tokens where the model decides whether a mention comes,
    the accuracy of its entity where it rightly says yes, and the mean length of gold mentions.
    """
    says_yes, inside = rows["says_mention"], ratios.in_mention(rows)
    # A model that predicts a mention's length decides nothing more until the mention ends.
    decides = rows["offset"] == 0 if "predicted_length" in rows else np.ones_like(inside)
    at_decisions = ratios.yes_no_metrics(says_yes & decides, inside & decides)
    return {name + AT_DECISIONS: ratio for name, ratio in at_decisions.items()} | {
        "choice_when_yes": ratios.mean(rows["choice"] == rows["referent"], inside & says_yes),
        GOLD_LENGTH: ratios.mean(rows["length"], ratios.starts_mention(rows)),
    }


def _bit_ratios(rows: TokenRows, repeated_names: np.ndarray) -> dict[str, Ratio]:
    """Return by name the losses of an open-vocabulary model, chiefly its bits per word.

    Where they apply, it adds the bits per repeated name and the perplexity per subword token. Bits
    per word include what the model pays for sentence ends, which are not counted as words.
    """
    protocols = PROTOCOLS if has_labels(rows) else ("marginal",)
    bits = {protocol: rows[f"nll_{protocol}"] / math.log(2) for protocol in protocols}
    named = {BITS.name(protocol): Ratio(bits[protocol], ~rows["is_end"]) for protocol in bits}
    if repeated_names.any():
        named[REPEATED_NAMES] = ratios.mean(bits["marginal"], repeated_names)
    if "pieces" in rows:
        named[PER_TOKEN] = Ratio(rows["nll_marginal"], rows["pieces"], is_perplexity=True)
    return named
