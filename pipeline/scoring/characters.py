"""What people make of a resolver's mentions: a table of entities, and a text without pronouns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import pandas as pd

from pipeline.base.errors import UserError, called, quoted
from pipeline.coref.names import name_of, without_endearments
from pipeline.text.forms import FUNCTION_WORDS, is_content, wording_of
from pipeline.text.texts import Text

_COLUMNS = ["document", "entity", "name", "other_names", "mentions", "pronouns"]
_COLUMNS += ["first", "last", "start", "end"]
_POSSESSIVE_ENDING = re.compile("(?<=.) ?['\u2019]s?$")
# "I" and "you" stay, since their verbs would not fit a name. So do reflexives.
_POSSESSIVES = {"his", "hers", "its", "their", "theirs"}
_REPLACED = {"he", "him", "she", "her", "it", "they", "them", *_POSSESSIVES}
_NAMED = 0.1  # fewer names to a description than this are more likely stray links
_LONGEST_STAND_IN = 5  # words of a description that may replace a pronoun
_AFTER_AN_OBJECT = {"home", "alone", "now", "once", "more", "enough", "ever", "forward", "aside"}
_AFTER_AN_OBJECT |= {"something", "anything", "nothing", "everything", "today", "tomorrow"}
_AFTER_A_POSSESSOR = {"very", "only", "many", "two", "other", "back"}
_TAKE_AN_OBJECT = {"let", "lets", "letting", "bid", "bade"}


def entity_table(mentions: pd.DataFrame) -> pd.DataFrame:
    """A row per entity, the commonest of each document first."""
    rows = []
    for document, own in mentions.groupby("document", sort=False):
        entities = own.groupby("entity").agg(
            texts=("text", list),
            mentions=("text", "size"),
            **{"first": ("first", "min"), "last": ("last", "max")},
            **{"start": ("start", "min"), "end": ("end", "max")},
        )
        ordered = entities.sort_values("mentions", ascending=False, kind="stable")
        for entity, texts, size, *places in ordered.itertuples():
            (name, *others), pronouns = _wordings(texts)
            rows.append((document, entity, name, "; ".join(others), size, pronouns, *places))
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"start": "Int64", "end": "Int64"})
    return table.assign(model_labelled=True)


def _wordings(texts: Iterable[str]) -> tuple[list[str], str]:
    """Its names, or else its commonest wording; and its pronouns. The commonest come first."""
    names, nouns, pronouns = Counter[str](), Counter[str](), Counter[str]()
    for text, count in Counter(" ".join(each.split()) for each in texts).items():
        if wording_of(words := text.split()).pronoun:
            pronouns[text if text == "I" else text.lower()] += count
        elif name_of(words):
            names[_POSSESSIVE_ENDING.sub("", " ".join(without_endearments(words)))] += count
        else:
            nouns[_POSSESSIVE_ENDING.sub("", text)] += count
    is_named = names.total() > _NAMED * nouns.total()
    best = names.most_common() if is_named else (nouns or pronouns).most_common(1)
    return [text for text, _ in best], "; ".join(text for text, _ in pronouns.most_common())


def without_pronouns(text: Text, mentions: pd.DataFrame) -> str:
    """`mentions` are this text's. A pronoun stays if its entity has no name or short wording."""
    words, gaps = text.document.words, text.gaps()
    for first, last, wording in mentions[["first", "last", "text"]].itertuples(index=False):
        if "".join("".join(words[first : last + 1]).split()) != "".join(wording.split()):
            raise UserError(
                f"The mentions are of another text: {called(text.name)} does not have "
                f"{quoted(wording)} at word {first + 1}. Give the text that `annotate` was given."
            )
    names = entity_table(mentions).set_index("entity")["name"].to_dict()
    apostrophe = "\u2019" if any("\u2019" in word for word in words) else "'"
    written = list(words)
    for first, last, entity in mentions[["first", "last", "entity"]].itertuples(index=False):
        pronoun, name = words[first].lower(), names[entity]
        if first != last or pronoun not in _REPLACED or not _may_stand_in(own := name.split()):
            continue
        if own[0].lower() in FUNCTION_WORDS:
            name = name[0].lower() + name[1:]
        if words[first][0].isupper():
            name = name[0].upper() + name[1:]
        if pronoun in _POSSESSIVES or (pronoun == "her" and her_is_possessive(words, first)):
            is_plural = pronoun.startswith("their") and name.endswith("s")
            name += apostrophe + "s" * (not is_plural)
        written[first] = name
    return "".join(map(str.__add__, gaps, written))


def _may_stand_in(words: Sequence[str]) -> bool:
    """Not "a man", which would read as another, nor "her father", which has a pronoun itself."""
    wording = wording_of(words)
    is_definite = wording.opening in ("capital", "lower_case", "definite")
    return len(words) <= _LONGEST_STAND_IN and is_definite


def her_is_possessive(words: Sequence[str], place: int) -> bool:
    """As in "her hat", and not in "saw her go" or "thanked her warmly"."""
    before = words[place - 1].lower() if place else ""
    after, later = ([word.lower() for word in words[place + 1 : place + 3]] + ["", ""])[:2]
    if before in _TAKE_AN_OBJECT and after != "own":
        return False
    if after in _AFTER_A_POSSESSOR or (after.endswith("ly") and not after.endswith("mily")):
        return is_content(later) or (after == "back" and before in FUNCTION_WORDS)
    return is_content(after) and (after not in _AFTER_AN_OBJECT or before in FUNCTION_WORDS)
