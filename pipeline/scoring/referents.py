"""The distribution over the next referent, after a prefix that marks its mentions."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from pipeline.base.errors import UserError, quoted
from pipeline.inference.gold import read_windows
from pipeline.inference.model_folder import TrainedModel
from pipeline.inputs.items import with_own_columns
from pipeline.inputs.reading import Input
from pipeline.scoring.words import encoded, require_entities, warn_of_unknown_words
from pipeline.text.texts import Text
from pipeline.tokens.encoding import NEW

log = logging.getLogger(__name__)


@torch.inference_mode()
def referent_table(trained: TrainedModel, given: Input) -> pd.DataFrame:
    """For each prefix, a row for a new entity and one for each that it has mentioned."""
    require_entities(trained)
    texts, roles = given.texts, trained.vocabulary.roles
    _check_mentions(texts, trained)
    # An encoded text closes with a sentence end. Where it breaks off, that is the place asked for.
    documents = [
        each
        if text.breaks_off and not roles.spacing
        else replace(each, tokens=np.append(each.tokens, roles.end))
        for text, each in zip(texts, encoded(trained, texts), strict=True)
    ]
    if any(len(each.mentions) < len(each.outline.mentions) for each in documents):
        raise UserError(f"A mention lies inside a token of {trained.run.name}. Mark whole words.")
    tokens = np.concatenate([document.first_tokens() for document in documents])
    warn_of_unknown_words(tokens[tokens != roles.end] == roles.unknown)
    rows = []
    window = min(64, max(map(len, documents)))
    for pieces, _, scores in read_windows(trained.model, documents, window=window):
        assert scores.decisions is not None
        decisions = scores.decisions.free
        for lane, (_, index, start, stop) in enumerate(pieces):
            if stop == len(documents[index]):
                place, known = stop - start - 1, {"new": ""} | _first_mentions(texts[index])
                probs = decisions.referent[lane, place, NEW : NEW + len(known)].double().exp()
                p_mention = decisions.log_yes[lane, place].exp().item()
                rows += [
                    (index, *entity, probability, p_mention)
                    for entity, probability in zip(known.items(), probs.tolist(), strict=True)
                ]
    table = pd.DataFrame(
        rows, columns=["document", "entity", "mention", "probability", "p_mention"]
    )
    table = table.sort_values("document", kind="stable", ignore_index=True)
    index = table["document"].to_numpy()
    table["document"] = [texts[each].name for each in index]
    if given.items is None:
        return table.drop(columns=["document"] * (len(texts) == 1))
    last_words = np.cumsum([len(text.document.words) for text in texts]) - 1
    return with_own_columns(table, given.items, given.items.region_of_word[last_words[index]])


def _first_mentions(text: Text) -> dict[str, str]:
    found: dict[str, str] = {}
    for _, label, first, last, _, _ in text.kept:
        found.setdefault(label, " ".join(text.document.words[first : last + 1]))
    return found


def _check_mentions(texts: list[Text], trained: TrainedModel) -> None:
    """A marked mention that the model's rules drop would vanish from the candidates."""
    for text in texts:
        for _, _, first, last, _, reason in text.mentions or () if text.spans is not None else ():
            if reason:
                words = quoted(" ".join(text.document.words[first : last + 1]))
                raise UserError(
                    f"{trained.run.name} cannot read the mention {words}: a mention lies within "
                    f"a sentence and has at most {trained.run.mentions.max_length} words."
                )
    if unmarked := sum(not text.kept for text in texts):
        log.warning("%d prefix(es) mark no mention as in [Mary]1, so only `new` is left.", unmarked)
