"""Surprisal per word, and how predictable each mention's referent was."""

import logging
import math
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from pipeline.base.errors import UserError
from pipeline.corpus.distance import distances
from pipeline.inference.expectations import Asking, expectations, work
from pipeline.inference.gold import score_gold
from pipeline.inference.marginal import FilterSettings
from pipeline.inference.model_folder import TrainedModel
from pipeline.measures.ratios import starts_mention
from pipeline.text.texts import Text, word_columns
from pipeline.tokens.encoding import NEW, EncodedDocument
from pipeline.tokens.texts import encode_text
from pipeline.tokens.tokeniser import Tokeniser

log = logging.getLogger(__name__)

_BITS_PER_NAT = 1 / math.log(2)
_MANY_UNKNOWN = 0.25  # OntoGUM's own test split has about 15%


def encoded(trained: TrainedModel, texts: list[Text]) -> list[EncodedDocument]:
    # A corpus is scored as it is spelled, just as the pipeline scores it.
    documents = [
        encode_text(text, number, trained.vocabulary, respelled=text.spans is not None)
        for number, text in enumerate(texts)
    ]
    if not all(map(len, documents)):
        raise UserError(f"A text has nothing that the tokeniser of {trained.run.name} can read.")
    return trained.model.backbone.with_readings(documents)


@dataclass(frozen=True)
class WordScores:
    table: pd.DataFrame
    # [word, run of the filter]: the bits of each word, and of the sentence end after it
    runs: np.ndarray
    end_runs: np.ndarray


def standard_error(runs: np.ndarray) -> np.ndarray | float:
    """Of one run's figure, from all `runs` [row, run]."""
    return runs.std(axis=1, ddof=1) if runs.shape[1] > 1 else np.nan


def word_table(trained: TrainedModel, texts: list[Text], settings: FilterSettings) -> pd.DataFrame:
    return score_words(trained, texts, Asking(settings)).table


def score_words(trained: TrainedModel, texts: list[Text], asking: Asking) -> WordScores:
    names = _token_names(trained.vocabulary) if asking.top else []
    return word_scores(texts, *_at_words(trained, texts, asking), names)


def _at_words(
    trained: TrainedModel, texts: list[Text], asking: Asking
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    model, roles = trained.model, trained.vocabulary.roles
    # One more token lets the model say what it expects after the last sentence.
    documents = [
        replace(each, tokens=np.append(each.tokens, roles.end)) for each in encoded(trained, texts)
    ]
    tokens = np.concatenate([document.first_tokens() for document in documents])
    words = np.flatnonzero(tokens != roles.end)
    warn_of_unknown_words(tokens[words] == roles.unknown)
    with progress(work(model, documents, asking)) as bar:
        rows = expectations(model, documents, asking, bar.update)
    bits = rows["nll_marginal"].astype(float) * _BITS_PER_NAT
    p_mention = rows.get("p_mention_marginal", np.full(len(tokens), np.nan))
    ends_sentence = tokens[words + 1] == roles.end
    last_words = np.cumsum([len(text.document.words) for text in texts]) - 1
    ends_sentence[last_words[[text.breaks_off for text in texts]]] = False
    runs, end_runs = bits[words], np.where(ends_sentence[:, None], bits[words + 1], np.nan)
    at_words = {name: rows[name][words] for name in ("entropy", "top_tokens", "top_probabilities")}
    at_words |= {
        "unknown": tokens[words] == roles.unknown,
        "p_mention": p_mention[words],
        "p_mention_next": p_mention[words + 1 + ends_sentence],
    }
    return runs, end_runs, at_words


def word_scores(
    texts: list[Text],
    runs: np.ndarray,
    end_runs: np.ndarray,
    at_words: dict[str, np.ndarray],
    token_names: list[str],
) -> WordScores:
    """The columns that every kind of model gives."""
    columns = {
        "unknown": at_words["unknown"],
        "surprisal": runs[:, 0],
        "end_surprisal": end_runs[:, 0],
        **{name: np.asarray(at_words[name], float) for name in ("p_mention", "p_mention_next")},
        **_offsets(texts),
        "entropy": at_words["entropy"].astype(float) * _BITS_PER_NAT,
        "surprisal_se": standard_error(runs),
    }
    names = np.array(token_names, dtype=object)
    for rank, best in enumerate(at_words["top_tokens"].T):
        probability = at_words["top_probabilities"][:, rank].astype(float)
        columns[f"top_{rank + 1}"] = pd.Series(names[best], dtype=str).mask(np.isnan(probability))
        columns[f"top_{rank + 1}_probability"] = probability
    return WordScores(pd.DataFrame(word_columns(texts) | columns, copy=False), runs, end_runs)


def progress(total: int | None, doing: str = "Scoring") -> "tqdm[Any]":
    """Silent for short work, and sparing in a log file."""
    pause = 0.2 if sys.stderr.isatty() else 10
    shape = doing + " {percentage:3.0f}% |{bar}| {elapsed}, {remaining} to go"
    if total is None:
        shape = doing + ": {n:,} words in {elapsed}"
    return tqdm(total=total, delay=3, mininterval=pause, bar_format=shape, leave=False)


def _offsets(texts: list[Text]) -> dict[str, Any]:
    """A corpus has words, and no text that offsets could point into."""
    spans = np.concatenate(
        [np.full((len(t.document.words), 2), -1) if t.spans is None else t.spans for t in texts]
    )
    return {
        name: pd.arrays.IntegerArray(column.astype(np.int64), column < 0)
        for name, column in zip(("start", "end"), spans.T, strict=True)
    }


def _token_names(vocabulary: Tokeniser) -> list[str]:
    """A piece after which its word goes on ends in an ellipsis."""
    roles = vocabulary.roles
    names = [vocabulary.join([token]) for token in range(len(vocabulary))]
    for token in np.flatnonzero(roles.unfinished) if roles.unfinished is not None else ():
        names[token] += "\u2026"
    names[roles.end] = "</s>"
    return names


def warn_of_unknown_words(unknown: np.ndarray) -> None:
    if (share := unknown.mean()) > _MANY_UNKNOWN:
        log.warning(
            "Warning: %.0f%% of the words are unknown to the model. It reads them all as <unk>, "
            "whose surprisal says little about any one of them.",
            100 * share,
        )


def require_entities(trained: TrainedModel) -> None:
    if not trained.model.has_entities:
        raise UserError(f"{trained.run.name} is a plain language model: it predicts no referents.")


def mention_table(trained: TrainedModel, texts: list[Text]) -> pd.DataFrame:
    """Scored with gold memory: the model knows the earlier mentions as annotated."""
    require_entities(trained)
    if any(text.mentions is None for text in texts):
        raise UserError(
            "Scoring mentions needs input with coreference annotation, --marked text or a "
            "--resolver."
        )
    if dropped := sum(len(text.mentions or ()) - len(text.kept) for text in texts):
        log.info(
            "%d mention(s) have no row: the rules that the model was trained with drop them.",
            dropped,
        )

    rows = score_gold(trained.model, encoded(trained, texts))
    starts = starts_mention(rows)
    described = []
    for text in texts:
        words, sentences = text.document.words, list(text.document.sentence_numbers())
        described += [
            (text.name, sentences[first], first, last, " ".join(words[first : last + 1]), label)
            for _, label, first, last, _, _ in text.kept
        ]
    table = pd.DataFrame(
        described, columns=["document", "sentence", "first", "last", "text", "entity"]
    )
    entities = pd.DataFrame({name: rows[name][starts] for name in ("document", "entity")})
    is_new = rows["referent"][starts] == NEW
    return table.assign(
        is_new=is_new,
        p_mention=rows["p_mention"][starts].astype(float),
        probability=rows["p_referent"][starts].astype(float),
        rank=rows["referent_rank"][starts],
        entropy=rows["referent_entropy"][starts].astype(float) * _BITS_PER_NAT,
        distance=pd.Series(distances(rows)[starts], dtype="Int64").mask(is_new),
        previous_mentions=entities.groupby(["document", "entity"]).cumcount(),
    )
