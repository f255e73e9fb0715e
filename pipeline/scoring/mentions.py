"""The rows that `next` and `score_mentions` give: a model's forecasts beside the annotation.

A *forecast* gives the probability that a mention refers to a new entity, or to each earlier one.
A mention is *kept* if the model's mention rules let it reach the model, and else it is *dropped*.
"""

import logging
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, called, quoted
from pipeline.config import MentionParams
from pipeline.inference.scorer import Question, ReferentForecast, answer_row
from pipeline.scoring.words import with_labelling
from pipeline.text.forms import form_of
from pipeline.text.language import is_english
from pipeline.text.raw import ASKED
from pipeline.text.rules import RuledMention
from pipeline.text.texts import Text

log = logging.getLogger(__name__)

# These are the columns of `mention_table` with their dtypes. None leaves the dtype to pandas.
_DTYPES = {
    "document": None,
    "sentence": int,
    "first": int,
    "last": int,
    "text": None,
    "entity": None,
    "is_new": bool,
    "p_mention": float,
    "probability": float,
    "rank": int,
    "entropy": float,
    "distance": "Int64",
    "previous_mentions": int,
    "surprisal": float,
    "form": None,
    "length": int,
}


def mention_table(texts: Sequence[Text], forecasts: Iterable[ReferentForecast]) -> pd.DataFrame:
    """Return a row per mention, with the probability, rank and surprisal of its true referent.

    Only mentions that the mention rules keep have rows. Each has one of `forecasts`, a distribution
    over referents, whose `question` is its index among the kept mentions of all `texts`. Surprisal
    and entropy are in bits.
    """
    rows = [row for text in texts for row in _annotation_rows(text)]
    true_entities = [mention.entity for text in texts for mention in text.kept]
    for number, entities, probs, p_mention, p_pronoun in forecasts:
        answer = answer_row(entities, true_entities[number])
        rows[number] |= {
            "p_mention": p_mention,
            "probability": probs[answer],
            "rank": 1 + (probs > probs[answer]).sum(),
            "entropy": _entropy_in_bits(probs),
            "surprisal": np.log2(1 / probs[answer]),
        }
        if p_pronoun is not None:
            rows[number]["p_pronoun"] = p_pronoun[answer]
    columns = list(_DTYPES)
    if rows and "p_pronoun" in rows[0]:
        columns.append("p_pronoun")
    table = pd.DataFrame(rows, columns=columns)
    table = table.astype({name: dtype for name, dtype in _DTYPES.items() if dtype})
    return with_labelling(table, texts, [len(text.kept) for text in texts])


def _annotation_rows(text: Text) -> Iterator[dict[str, Any]]:
    """Yield each mention's position, words, entity, form and distance from its antecedent.

    Only mentions that the mention rules keep have rows. But an entity's previous mentions are all
    that have ended, whether they are kept or dropped.
    """
    document, last_words = text.document, dict[int, list[int]]()
    sentences, has_forms = list(document.sentence_numbers()), is_english(document.words)
    for mention in sorted(text.mentions or (), key=lambda mention: mention.last):
        last_words.setdefault(mention.entity, []).append(mention.last)
    for mention in text.kept:
        entity, label, first, last, *_ = mention
        span = slice(first, last + 1)
        previous_count = bisect_left(last_words[entity], first)
        distance = None
        if previous_count:
            latest = last_words[entity][previous_count - 1]
            # Each sentence's end in between counts as a token too.
            distance = first - latest + sentences[first] - sentences[max(latest, 0)]
        yield {
            "document": text.name,
            "sentence": sentences[first],
            "first": first,
            "last": last,
            "text": _wording(text, mention),
            "entity": label,
            "is_new": not previous_count,
            "distance": distance,
            "previous_mentions": previous_count,
            "length": last - first + 1,
            "form": form_of(document.words[span], document.tags[span]) if has_forms else None,
        }


def referent_table(forecasts: Iterable[ReferentForecast]) -> pd.DataFrame:
    """Return a table of each candidate entity's `probability` of being mentioned at each position.

    Each of `forecasts` is about one position, whose index among those asked about is the column
    `place`. `entity` is empty for a new entity.
    """
    rows = []
    for number, entities, probs, p_mention, p_pronoun in forecasts:
        for index, entity in enumerate([None, *entities]):
            row = {
                "place": number,
                "entity": entity,
                "probability": probs[index],
                "p_mention": p_mention,
            }
            if p_pronoun is not None:
                row["p_pronoun"] = p_pronoun[index]
            rows.append(row)
    table = pd.DataFrame(rows).astype({"entity": "Int64"})
    return table.sort_values(["place", "entity"], na_position="first", ignore_index=True)


def named_referents(texts: Sequence[Text], referents: pd.DataFrame) -> pd.DataFrame:
    """Return the referents' probabilities with texts and entities named as the user wrote them.

    `referents` is a `referent_table` whose `place` is an index into `texts`. In the result,
    `document` is the text's name, `entity` the user's label or "new", and `mention` the words of
    the entity's first mention.
    """
    # In reverse order, an entity's first mention is the last to be stored.
    first_mentions = {
        (place, mention.entity): mention
        for place, text in enumerate(texts)
        for mention in reversed(text.kept)
    }
    rows = []
    for place, entity in referents[["place", "entity"]].itertuples(index=False):
        text, first = texts[place], first_mentions.get((place, entity))
        if first:
            rows.append((text.name, first.label, _wording(text, first)))
        else:
            rows.append((text.name, "new", ""))
    named = pd.DataFrame(rows, columns=["document", "entity", "mention"])
    return named.join(referents.drop(columns=["place", "entity"]))


# Preparing and checking the mentions that a model is given


def question_after(number: int, text: Text) -> tuple[Text, Question]:
    """Return `text` without the mark of a mention such as `[She]?`, and the question that it asks.

    The question is whom that mention means, or else who is mentioned after the last word.
    `number` is the text's index. Raise UserError if a mention with a ? does not come last.
    """
    words, mentions = text.plain_words(), text.mentions or ()
    asked = next((mention for mention in mentions if mention.label == ASKED), None)
    if asked is None:
        return text, Question(number, len(words))
    others = [mention for mention in mentions if mention is not asked]
    if asked.last < len(words) - 1 or any(other.last >= asked.first for other in others):
        raise UserError(
            "The mention "
            f"{describe_mention(text, asked)} has a ?, so it must come last, with nothing "
            "after, around or inside it."
        )
    return replace(text, mentions=others), Question(number, asked.first, words[asked.first :])


def with_all_kept(text: Text) -> Text:
    """Return `text` with the mentions restored that preprocessing dropped, such as nested ones.

    A mention that spans no words stays dropped.
    """
    if text.mentions is None:
        return text
    mentions = [
        mention._replace(dropped=None) if mention.first <= mention.last else mention
        for mention in text.mentions
    ]
    return replace(text, mentions=mentions)


def why_dropped(texts: Sequence[Text], rules: MentionParams) -> str:
    """Return a phrase that says how many mentions of `texts` preprocessing dropped, and why.

    An example is "3 have no words, 2 cross a sentence's end (drop_cross_sentence)".
    """
    phrases = {
        "no_words": "have no words",
        "singleton": "are their entity's only mention (drop_singletons)",
        "cross_sentence": "cross a sentence's end (drop_cross_sentence)",
        "overlap": f"overlap a mention that stays (overlap: {rules.overlap})",
        "too_long": f"have over {rules.max_length} words (max_length)",
    }
    counts = Counter(mention.dropped for text in texts for mention in text.mentions or ())
    return ", ".join(f"{counts[key]:,} {phrase}" for key, phrase in phrases.items() if counts[key])


def require_answers(texts: Sequence[Text]) -> None:
    """Raise UserError if a text has no annotation, or marks a mention with ? and no number."""
    for text in texts:
        if text.mentions is None:
            raise UserError(f"No mentions are marked in {called(text.name)}.")
        asked = next((mention for mention in text.mentions if mention.label == ASKED), None)
        if asked and text.spans is not None:  # A corpus has no spans, and may use any label.
            raise UserError(
                "The mention "
                f"{describe_mention(text, asked)} needs a number. Only `next` takes a ?, "
                "and `generate` with an hf: model."
            )


def require_readable(model: str, rules: MentionParams, texts: Sequence[Text]) -> None:
    """Raise UserError if a mention that the user marked was dropped, as a nested or long one is.

    Such a mention would silently vanish from the candidate referents. Corpora are not checked.
    `model` is the name to report.
    """
    for text in texts:
        if text.spans is None:
            continue
        if lost := next((mention for mention in text.mentions or () if mention.dropped), None):
            raise UserError(
                f"{model} cannot read the mention "
                f"{describe_mention(text, lost)}: a mention lies within "
                f"a sentence, has at most {rules.max_length} words, and cannot nest."
            )


def describe_mention(text: Text, mention: RuledMention) -> str:
    """Return how a message points to a mention, as in "'she' at word 4 of item 2"."""
    return f"{quoted(_wording(text, mention))} at word {mention.first + 1} of {called(text.name)}"


def _wording(text: Text, mention: RuledMention) -> str:
    """Return the mention's words, joined by single spaces."""
    return " ".join(text.document.words[mention.first : mention.last + 1])


def _entropy_in_bits(probs: np.ndarray) -> float:
    """Return the entropy of a distribution in bits."""
    # scipy.stats has this too, but takes a second to import.
    shares = probs[probs > 0] / probs.sum()
    return -(shares * np.log2(shares)).sum() + 0.0  # Adding zero turns -0.0 into 0.0.
