"""A model's scores under the four protocols, and the two Parquet tables that hold them."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from pipeline.base.files import atomic_folder
from pipeline.config import EvaluateParams
from pipeline.corpus import tables
from pipeline.inference.gold import exact_losses, score_gold
from pipeline.inference.marginal import FilterSettings, score_runs
from pipeline.inference.model_folder import TrainedModel
from pipeline.inference.stepping import Step, walk
from pipeline.measures.ratios import perplexity
from pipeline.models.core.language_model import LanguageModel, TextState
from pipeline.models.core.memory import Memory
from pipeline.text.texts import Text
from pipeline.tokens.encoding import NONE, EncodedDocument, by_word
from pipeline.tokens.texts import encode_text

log = logging.getLogger(__name__)

# A model's table has those of these columns that it can fill.
TOKEN_COLUMNS = {
    **dict.fromkeys(("document", "token", "sentence", "position"), pa.int32()),
    **dict.fromkeys(("is_end", "unknown"), pa.bool_()),
    "pieces": pa.int32(),
    **dict.fromkeys(("entity", "referent", "length", "offset"), pa.int32()),
    **dict.fromkeys(("nll_gold", "nll_greedy", "nll_joint", "nll_marginal"), pa.float32()),
    "nll_mention_bit": pa.float32(),
    "says_mention": pa.bool_(),
    **dict.fromkeys(("choice", "referent_rank", "predicted_length", "greedy_referent"), pa.int32()),
    **dict.fromkeys(("p_mention", "p_referent", "referent_entropy"), pa.float32()),
    **dict.fromkeys(("p_mention_marginal", "effective_particles"), pa.float32()),
}
# This table has a row for each run of the particle filter and each document.
FILTER_RUNS = tables.schema(
    particles=pa.int32(),
    filter_seed=pa.int64(),
    document=pa.int32(),
    tokens=pa.int32(),
    nll=pa.float64(),  # summed over the document's tokens
    effective_particles=pa.float64(),  # also summed over them
)


class Evaluation(NamedTuple):
    """A model's scores: a table per word and a table per filter run, each as its columns."""

    rows: dict[str, np.ndarray]  # of `TOKEN_COLUMNS`
    filter_runs: dict[str, list[Any]]  # of `FILTER_RUNS`


def evaluate_texts(
    trained: TrainedModel,
    texts: Mapping[int, Text],
    params: EvaluateParams,
    states: Path | None = None,
) -> Evaluation:
    """Return the model's loss in nats at each word of `texts`, with its entity predictions.

    There is a loss for each way to treat the entity labels: given (`nll_gold`), predicted too
    (`nll_joint`), guessed (`nll_greedy`) or summed out (`nll_marginal`). Unless all texts are
    annotated, there is only the last. `texts` are keyed by their documents' numbers. `states` is
    the folder, if any, in which a frozen pretrained network's states for them are stored.
    """
    documents = [encode_text(text, number, trained.vocabulary) for number, text in texts.items()]
    is_labelled = all(text.mentions is not None for text in texts.values())
    return evaluate(trained.model, trained.with_states(documents, states), params, is_labelled)


def evaluate(
    model: LanguageModel,
    documents: Sequence[EncodedDocument],
    params: EvaluateParams,
    is_labelled: bool,
) -> Evaluation:
    """Return the model's losses in nats and its entity predictions, as columns with a row per word.

    Sentence ends have rows too. A second table has each document's total loss under each run of the
    particle filter. Unless `is_labelled`, the only loss is `nll_marginal`, which sums the entity
    labels out.
    """
    rows = _text_columns(model, documents)
    runs: dict[str, list[Any]] = {name: [] for name in FILTER_RUNS.names}
    if not model.has_entities:
        gold = score_gold(model, documents)
        rows |= {"nll_marginal": gold["nll_gold"]}
        if is_labelled:  # With no decisions to make, all protocols give the same loss.
            rows |= gold | {"nll_greedy": gold["nll_gold"]}
    elif is_labelled:
        rows |= score_gold(model, documents) | score_greedy(model, documents)
        rows |= _filtered(model, documents, params, runs)
    elif exact := exact_losses(model, documents):
        rows |= by_word(documents, exact)
    else:
        rows |= _filtered(model, documents, params, runs)
    return Evaluation(rows, runs)


def score_greedy(
    model: LanguageModel, documents: Sequence[EncodedDocument]
) -> dict[str, np.ndarray]:
    """Return each word's loss in nats when the model follows its own best guesses at mentions.

    It never sees a label. The columns are the loss `nll_greedy` and the guess `greedy_referent`,
    which is 0 for no mention, 1 for a new entity, and else an earlier entity's id. Sentence ends
    have rows too.
    """

    def guess(text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
        """Return the likeliest decisions, and the loss of `words` given them."""
        decisions = model.next_referent(text, memory)
        referent = torch.where(decisions.says_yes, decisions.referent.argmax(2), NONE)
        length = model.length_log_probs(text, memory, referent).argmax(2) + 1
        log_prob = model.word_log_probs(text, memory, referent[..., None], words)
        outputs = {"nll_greedy": -log_prob[:, 0, 0], "greedy_referent": referent[:, 0]}
        return Step(memory, words, referent, length, outputs)

    return by_word(documents, walk(model, documents, 1, lambda _: guess))


def write_scores(scores: Evaluation, out: Path) -> None:
    """Write a model's scores as two tables into the folder `out`, which is replaced whole.

    tokens.parquet has the losses and predictions per word. filter.parquet has each document's
    totals under each run of the particle filter.
    """
    columns = {name: kind for name, kind in TOKEN_COLUMNS.items() if name in scores.rows}
    with atomic_folder(out) as draft:
        tables.write_table(draft / "tokens.parquet", scores.rows, tables.schema(**columns))
        tables.write_table(draft / "filter.parquet", scores.filter_runs, FILTER_RUNS)


def _text_columns(
    model: LanguageModel, documents: Sequence[EncodedDocument]
) -> dict[str, np.ndarray]:
    """Return columns that locate and describe each word and sentence end, with a row for each.

    They are the numbers `document`, `token`, `sentence` and `position` (among the document's
    words), and the flags `is_end` and `unknown` (out of vocabulary). A sentence end has the
    sentence and position of the word before it. A model on a pretrained network also gets `pieces`,
    the word's number of tokens.
    """
    roles = documents[0].word_level.roles
    words = [document.word_level.first_tokens() for document in documents]
    tokens = np.concatenate(words)
    ends = [document_words == roles.end for document_words in words]
    columns = {
        "document": np.repeat([document.number for document in documents], list(map(len, words))),
        "token": np.concatenate([np.arange(len(document_words)) for document_words in words]),
        "sentence": np.concatenate([np.cumsum(is_end) - is_end for is_end in ends]),
        "position": np.concatenate([np.cumsum(~is_end) - 1 for is_end in ends]),
        "is_end": tokens == roles.end,
        "unknown": tokens == roles.unknown,
    }
    if model.settings.source:  # losses add up over a word, so losses of 1 count its tokens
        ones = np.ones(sum(map(len, documents)), np.int32)
        columns["pieces"] = by_word(documents, {"nll_gold": ones})["nll_gold"]
    return columns


def _filtered(
    model: LanguageModel,
    documents: Sequence[EncodedDocument],
    params: EvaluateParams,
    runs: dict[str, list[Any]],
) -> dict[str, np.ndarray]:
    """Return each word's loss with entity labels summed out, as the particle filter estimates it.

    The columns are those of `score_marginal`, for the first filter run that `params` ask for. Every
    run's totals per document are appended to the columns `runs`.
    """
    plan = filter_plan(params)
    scores_by_run = score_runs(model, documents, plan)
    for settings, scores in zip(plan, scores_by_run, strict=True):
        _add_sums(documents, settings, scores, runs)
    return scores_by_run[0]


def filter_plan(params: EvaluateParams) -> list[FilterSettings]:
    """Return the settings of each independent run of the particle filter that `params` ask for.

    The first gives the reported scores. The others have other seeds or fewer particles, and show
    its spread and its convergence.
    """
    pairs = [(params.particles, seed) for seed in params.filter_seeds]
    fewer = [count for count in params.fewer_particles if count < params.particles]
    pairs += [(count, params.filter_seeds[0]) for count in fewer]
    return [FilterSettings(count, params.resample_below, seed) for count, seed in pairs]


def _add_sums(
    documents: Sequence[EncodedDocument],
    settings: FilterSettings,
    scores: Mapping[str, np.ndarray],
    runs: dict[str, list[Any]],
) -> None:
    """Append a row per document to `runs` with one filter run's sums, and log its perplexity.

    The sums are of the loss and of the effective sample size, over the per-word `scores`.
    """
    sizes = [len(document.word_level.word_starts()) for document in documents]
    starts = np.cumsum(sizes) - sizes
    runs["particles"] += [settings.particles] * len(documents)
    runs["filter_seed"] += [settings.seed] * len(documents)
    runs["document"] += [document.number for document in documents]
    runs["tokens"] += sizes
    for name, column in (("nll", "nll_marginal"), ("effective_particles", "effective_particles")):
        runs[name] += np.add.reduceat(scores[column].astype(np.float64), starts).tolist()
    result = perplexity(scores["nll_marginal"]).value()
    log.info("filter seed %d, %d particles: %.2f", settings.seed, settings.particles, result)


def perplexities(rows: Mapping[str, np.ndarray]) -> str:
    """Return a line of text with four perplexities, from the per-word losses in `rows`.

    They differ in whether entity labels are given (gold), guessed (greedy), predicted along with
    the words (joint) or summed out (marginal).
    """
    protocols = ("gold", "greedy", "joint", "marginal")
    return "  ".join(f"{name} {perplexity(rows[f'nll_{name}']).value():.2f}" for name in protocols)
