"""The rows that `next` and `score --mentions` give: a model's forecasts beside the annotation."""

import logging
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.config import MentionParams
from pipeline.scoring.words import with_labelling
from pipeline.text.rules import RuledMention
from pipeline.text.texts import Text
from pipeline.tokens.encoding import EncodedDocument

log = logging.getLogger(__name__)


def mention_table(texts: Sequence[Text], forecasts: pd.DataFrame) -> pd.DataFrame:
    """`forecasts` has a row per kept mention."""
    if dropped := sum(len(text.mentions or ()) - len(text.kept) for text in texts):
        log.info("%d mention(s) have no row: the rules of the model's training drop them.", dropped)
    about = ["document", "sentence", "first", "last", "text", "entity", "is_new"]
    rows = [row for text in texts for row in _as_annotated(text)]
    table = pd.DataFrame(rows, columns=[*about, "distance", "previous_mentions"])
    table = table.astype({"is_new": bool, "distance": "Int64"})
    table = pd.concat([table[about], forecasts, table.drop(columns=about)], axis=1)
    return with_labelling(table, texts, [len(text.kept) for text in texts])


def _as_annotated(text: Text) -> Iterator[tuple[object, ...]]:
    """An entity's earlier mentions are all that start earlier, kept by the rules or not."""
    sentences = list(text.document.sentence_numbers())
    spans: dict[int, list[tuple[int, int]]] = {}
    for each in text.mentions or ():  # one without words stands before the word `first`
        spans.setdefault(each.entity, []).append((min(each.first, each.last), each.last))
    starts = {entity: sorted(first for first, _ in own) for entity, own in spans.items()}
    reach = {
        e: list(accumulate((last for _, last in sorted(own)), max)) for e, own in spans.items()
    }
    for mention in text.kept:
        entity, label, first, last, *_ = mention
        earlier, distance = bisect_left(starts[entity], first), None
        if earlier:
            latest = min(reach[entity][earlier - 1], first - 1)
            distance = first - latest + sentences[first] - sentences[max(latest, 0)]
        place = text.name, sentences[first], first, last
        yield *place, _wording(text, mention), label, not earlier, distance, earlier


def named_referents(texts: Sequence[Text], referents: pd.DataFrame) -> pd.DataFrame:
    """`referents` has a `place` per text. Each entity gets its label and its first mention."""
    firsts = {(n, m.entity): m for n, text in enumerate(texts) for m in reversed(text.kept)}
    rows = []
    for place, entity, *forecast in referents.itertuples(index=False):
        first = firsts.get((place, entity))
        names = (first.label, _wording(texts[place], first)) if first else ("new", "")
        rows.append((texts[place].name, *names, *forecast))
    return pd.DataFrame(rows, columns=["document", "entity", "mention", "probability", "p_mention"])


def require_candidates(
    model: str, rules: MentionParams, texts: Sequence[Text], documents: Sequence[EncodedDocument]
) -> None:
    """A marked mention that the model cannot read would vanish from the candidates."""
    for text in (each for each in texts if each.spans is not None):
        if lost := next((each for each in text.mentions or () if each.dropped), None):
            raise UserError(
                f"{model} cannot read the mention {quoted(_wording(text, lost))}: a mention lies "
                f"within a sentence and has at most {rules.max_length} words."
            )
    if any(len(each.mentions) < len(each.outline.mentions) for each in documents):
        raise UserError(f"A mention lies inside a token of {model}. Mark whole words.")
    if unmarked := sum(not text.kept for text in texts):
        log.warning("%d prefix(es) mark no mention as in [Mary]1, so only `new` is left.", unmarked)


def _wording(text: Text, mention: RuledMention) -> str:
    return " ".join(text.document.words[mention.first : mention.last + 1])
