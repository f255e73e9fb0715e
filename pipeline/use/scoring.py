"""Surprisal per word, and how predictable each mention's referent was."""

import logging
import math
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.corpus.distance import distances
from pipeline.errors import UserError
from pipeline.inference.gold import score_gold
from pipeline.inference.marginal import FilterSettings, score_marginal
from pipeline.inference.model_folder import TrainedModel
from pipeline.metrics import starts_mention
from pipeline.tokens.encoding import NEW, EncodedDocument
from pipeline.use.texts import Text, word_columns

log = logging.getLogger(__name__)

_BITS_PER_NAT = 1 / math.log(2)
_MANY_UNKNOWN = 0.25  # OntoGUM's own test split has about 15%


def _encoded(trained: TrainedModel, texts: list[Text]) -> list[EncodedDocument]:
    # Annotated text is scored as it is spelled, just as the pipeline scores it.
    return [
        text.encode(number, trained.vocabulary, respelled=text.mentions is None)
        for number, text in enumerate(texts)
    ]


def word_table(trained: TrainedModel, texts: list[Text], settings: FilterSettings) -> pd.DataFrame:
    roles = trained.vocabulary.roles
    # One more token lets the model say what it expects after the last sentence.
    documents = [
        replace(each, tokens=np.append(each.tokens, roles.end)) for each in _encoded(trained, texts)
    ]
    tokens = np.concatenate([document.first_tokens() for document in documents])
    if trained.model.has_entities:
        rows = score_marginal(trained.model, documents, settings)
        losses, p_mention = rows["nll_marginal"], rows["p_mention_marginal"]
    else:
        losses, p_mention = (
            score_gold(trained.model, documents)["nll_gold"],
            np.full(len(tokens), np.nan),
        )
    bits, words = losses.astype(float) * _BITS_PER_NAT, np.flatnonzero(tokens != roles.end)
    ends_sentence = tokens[words + 1] == roles.end
    last_words = np.cumsum([len(text.document.words) for text in texts]) - 1
    ends_sentence[last_words[[text.breaks_off for text in texts]]] = False
    table = pd.DataFrame(word_columns(texts)).assign(
        unknown=tokens[words] == roles.unknown,
        surprisal=bits[words],
        end_surprisal=np.where(ends_sentence, bits[words + 1], np.nan),
        p_mention=p_mention[words].astype(float),
        p_mention_next=p_mention[words + 1 + ends_sentence].astype(float),
    )
    warn_of_unknown_words(tokens[words] == roles.unknown)
    return table


def warn_of_unknown_words(unknown: np.ndarray) -> None:
    if (share := unknown.mean()) > _MANY_UNKNOWN:
        log.warning(
            "Warning: %.0f%% of the words are unknown to the model. It reads them all as <unk>, "
            "whose surprisal says little about any one of them.",
            100 * share,
        )


def mention_table(trained: TrainedModel, texts: list[Text]) -> pd.DataFrame:
    """Scored with gold memory: the model knows the earlier mentions as annotated."""
    if not trained.model.has_entities:
        raise UserError(f"{trained.run.name} is a plain language model: it predicts no referents.")
    if any(text.mentions is None for text in texts):
        raise UserError("Scoring mentions needs input with coreference annotation, not plain text.")
    if dropped := sum(len(text.mentions or ()) - len(text.kept) for text in texts):
        log.info(
            "%d mention(s) have no row: the rules that the model was trained with drop them.",
            dropped,
        )

    rows = score_gold(trained.model, _encoded(trained, texts))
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
