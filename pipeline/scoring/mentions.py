"""The rows that `next` and `score --mentions` give: a model's forecasts beside the annotation."""

import logging
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import entropy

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

_COLUMNS = {
    **{"document": None, "sentence": int, "first": int, "last": int, "text": None, "entity": None},
    **{"is_new": bool, "p_mention": float, "probability": float, "rank": int, "entropy": float},
    **{"distance": "Int64", "previous_mentions": int, "surprisal": float, "form": None},
    "length": int,
}


def mention_table(texts: Sequence[Text], forecasts: Iterable[ReferentForecast]) -> pd.DataFrame:
    """`forecasts` answer a question per kept mention."""
    rows = [row for text in texts for row in _as_annotated(text)]
    answers = [each.entity for text in texts for each in text.kept]
    for number, entities, probs, p_mention, p_pronoun in forecasts:
        answer = answer_row(entities, answers[number])
        rows[number] |= {
            "p_mention": p_mention,
            "probability": probs[answer],
            "rank": 1 + (probs > probs[answer]).sum(),
            "entropy": entropy(probs, base=2),
            "surprisal": np.log2(1 / probs[answer]),
            **({} if p_pronoun is None else {"p_pronoun": p_pronoun[answer]}),
        }
    table = pd.DataFrame(rows, columns=list(_COLUMNS | (rows[0] if rows else {})))
    table = table.astype({name: kind for name, kind in _COLUMNS.items() if kind})
    return with_labelling(table, texts, [len(text.kept) for text in texts])


def _as_annotated(text: Text) -> Iterator[dict[str, Any]]:
    """An entity's earlier mentions are all that have ended, kept by the rules or not."""
    document, ends = text.document, dict[int, list[int]]()
    sentences, has_forms = list(document.sentence_numbers()), is_english(document.words)
    for each in sorted(text.mentions or (), key=lambda each: each.last):
        ends.setdefault(each.entity, []).append(each.last)
    for mention in text.kept:
        entity, label, first, last, *_ = mention
        earlier, distance, span = bisect_left(ends[entity], first), None, slice(first, last + 1)
        if earlier:
            latest = ends[entity][earlier - 1]
            distance = first - latest + sentences[first] - sentences[max(latest, 0)]
        yield {
            **{"document": text.name, "sentence": sentences[first], "first": first, "last": last},
            **{"text": _wording(text, mention), "entity": label, "is_new": not earlier},
            **{"distance": distance, "previous_mentions": earlier, "length": last - first + 1},
            "form": form_of(document.words[span], document.tags[span]) if has_forms else None,
        }


def referent_table(forecasts: Iterable[ReferentForecast]) -> pd.DataFrame:
    """A row per `place`, which counts the questions, and `entity`, which is empty for a new one."""
    rows = [
        {"place": number, "entity": entity, "probability": probs[row], "p_mention": p_mention}
        | ({} if p_pronoun is None else {"p_pronoun": p_pronoun[row]})
        for number, entities, probs, p_mention, p_pronoun in forecasts
        for row, entity in enumerate([None, *entities])
    ]
    table = pd.DataFrame(rows).astype({"entity": "Int64"})
    return table.sort_values(["place", "entity"], na_position="first", ignore_index=True)


def named_referents(texts: Sequence[Text], referents: pd.DataFrame) -> pd.DataFrame:
    """`referents` has a `place` per text. Each entity gets its label and its first mention."""
    firsts = {(n, m.entity): m for n, text in enumerate(texts) for m in reversed(text.kept)}
    rows = []
    for place, entity in referents[["place", "entity"]].itertuples(index=False):
        first = firsts.get((place, entity))
        names = (first.label, _wording(texts[place], first)) if first else ("new", "")
        rows.append((texts[place].name, *names))
    named = pd.DataFrame(rows, columns=["document", "entity", "mention"])
    return named.join(referents.drop(columns=["place", "entity"]))


def question_after(number: int, text: Text) -> tuple[Text, Question]:
    """What a prefix asks, and the prefix without any mention such as `[She]?`."""
    words = text.plain_words()
    asked = next((each for each in text.mentions or () if each.label == ASKED), None)
    if asked is None:
        return text, Question(number, len(words))
    others = [each for each in text.mentions or () if each is not asked]
    if asked.last < len(words) - 1 or any(each.last >= asked.first for each in others):
        raise UserError(
            f"The mention {located(text, asked)} has a ?, so it must come last, with nothing "
            "after, around or inside it."
        )
    return replace(text, mentions=others), Question(number, asked.first, words[asked.first :])


def with_all_kept(text: Text) -> Text:
    """But for those without words."""
    if text.mentions is None:
        return text
    kept = [
        each._replace(dropped=None) if each.first <= each.last else each for each in text.mentions
    ]
    return replace(text, mentions=kept)


def why_dropped(texts: Sequence[Text], rules: MentionParams) -> str:
    """Return how many mentions each rule of params.yaml's `mentions` has dropped, in words."""
    phrases = {
        "no_words": "have no words",
        "singleton": "are their entity's only mention (drop_singletons)",
        "cross_sentence": "cross a sentence's end (drop_cross_sentence)",
        "overlap": f"overlap a mention that stays (overlap: {rules.overlap})",
        "too_long": f"have over {rules.max_length} words (max_length)",
    }
    counts = Counter(each.dropped for text in texts for each in text.mentions or ())
    return ", ".join(f"{counts[key]:,} {phrase}" for key, phrase in phrases.items() if counts[key])


def require_answers(texts: Sequence[Text]) -> None:
    for text in texts:
        if text.mentions is None:
            raise UserError(f"No mentions are marked in {called(text.name)}.")
        asked = next((each for each in text.mentions if each.label == ASKED), None)
        if asked and text.spans is not None:
            raise UserError(
                f"The mention {located(text, asked)} needs a number. Only `next` takes a ?, "
                "and `generate` with an hf: model."
            )


def require_readable(model: str, rules: MentionParams, texts: Sequence[Text]) -> None:
    """A marked mention that the model cannot read would vanish from the candidates."""
    for text in (each for each in texts if each.spans is not None):
        if lost := next((each for each in text.mentions or () if each.dropped), None):
            raise UserError(
                f"{model} cannot read the mention {located(text, lost)}: a mention lies within "
                f"a sentence, has at most {rules.max_length} words, and cannot nest."
            )


def located(text: Text, mention: RuledMention) -> str:
    return f"{quoted(_wording(text, mention))} at word {mention.first + 1} of {called(text.name)}"


def _wording(text: Text, mention: RuledMention) -> str:
    return " ".join(text.document.words[mention.first : mention.last + 1])
