"""A text with names in place of its pronouns. A pronoun stays wherever there is doubt."""

from collections.abc import Sequence

import pandas as pd

from pipeline.base.errors import UserError, called, quoted
from pipeline.coref.book.corrections import NARRATOR
from pipeline.text.forms import FUNCTION_WORDS, PREPOSITIONS, is_content, wording_of
from pipeline.text.spacing import as_typed
from pipeline.text.texts import Text

SURE = 0.75  # the least confidence at which a pronoun is replaced
# "I" and "you" stay, since their verbs would not fit a name. So do reflexives.
_POSSESSIVES = {"his", "hers", "its", "their", "theirs"}
_REPLACED = {"he", "him", "she", "her", "it", "they", "them", *_POSSESSIVES}
_LONGEST_STAND_IN = 5  # words of a description that may replace a pronoun
_ONLY_AFTER_PRONOUNS = {"'re", "'ve", "'ll", "'d", "'s", "all", "both", "who", "whom", "two"}
_AUXILIARIES = {"n't", "is", "was", "are", "were", "do", "does", "did", "has", "have", "had"}
_AUXILIARIES |= {"will", "would", "can", "could", "should"}
_PLURALS = {"people", "men", "women", "children", "gentlemen", "police", "folk", "mice", "geese"}
_AFTER_AN_OBJECT = {"home", "alone", "now", "once", "more", "enough", "ever", "forward", "aside"}
_AFTER_AN_OBJECT |= {"something", "anything", "nothing", "everything", "today", "tomorrow"}
_AFTER_AN_OBJECT |= {"yesterday", "tonight", "here", "twice", "together", "sometimes", "upstairs"}
_AFTER_A_POSSESSOR = {"very", "only", "many", "two", "other", "back"}
# "Saw her face" and "saw her leave" look alike, and so do "gave her money" and "gave her word".
_TAKE_TWO_COMPLEMENTS = """see saw seen hear heard watch feel felt notice observ mak made find found
    keep kept leav left let bid bade help giv gave given tell told show send sent bring brought ask
    offer teach taught call think thought believ consider wish want get got set catch caught driv
    drove render declar pronounc imagin fanci suppos pay paid lend lent owe promis deni refus spar
    cost do did done bought buy hand caus grant allow wrote writ read""".split()  # noqa: SIM905
_ENDINGS = ("", "e", "s", "es", "d", "ed", "n", "ing", "ting")
_AMBIGUOUS_VERBS = {stem + ending for stem in _TAKE_TWO_COMPLEMENTS for ending in _ENDINGS}


def without_pronouns(text: Text, mentions: pd.DataFrame) -> str:
    """Return `text` with a name for each pronoun among its `mentions` that can safely have one."""
    words, gaps = text.document.words, text.gaps()
    for first, last, wording in mentions[["first", "last", "text"]].itertuples(index=False):
        if "".join("".join(words[first : last + 1]).split()) != "".join(wording.split()):
            raise UserError(
                f"The mentions are of another text: {called(text.name)} does not have "
                f"{quoted(wording)} at word {first + 1}. Give the text that `annotate` was given."
            )
    apostrophe = "\u2019" if any("\u2019" in word for word in words) else "'"
    written = list(words)
    sure = mentions[(mentions["first"] == mentions["last"]) & (mentions["confidence"] >= SURE)]
    for place, name, kind in sure[["first", "name", "type"]].fillna("").itertuples(index=False):
        if stand_in := _stand_in(words, place, name, kind, apostrophe):
            has_two_stops = stand_in.endswith(".") and words[place + 1 : place + 2] == ["."]
            written[place] = stand_in[:-1] if has_two_stops else stand_in
    return "".join(map(str.__add__, gaps, written))


def _stand_in(words: Sequence[str], place: int, name: str, kind: str, apostrophe: str) -> str:
    """Return `name` as it would stand in place of the pronoun, or "" if it cannot."""
    pronoun, before = words[place].lower(), as_typed(words[place - 1]).lower() if place else ""
    after = as_typed(words[place + 1]).lower() if place + 1 < len(words) else ""
    if pronoun not in _REPLACED or not _may_stand_in(name) or not _agrees(pronoun, name, kind):
        return ""
    is_possessive = her_is_possessive(words, place) if pronoun == "her" else pronoun in _POSSESSIVES
    is_question_tag = after == "?" and before in _AUXILIARIES
    if is_possessive is None or is_question_tag:
        return ""
    if not is_possessive and after in _ONLY_AFTER_PRONOUNS:
        return ""
    if name.isupper() and kind in ("person", "") and len(name) > 3:  # as in a chapter's first words
        name = name.title()
    if name.split()[0].lower() in FUNCTION_WORDS:
        name = name[0].lower() + name[1:]
    if words[place][0].isupper():
        name = name[0].upper() + name[1:]
    if is_possessive:
        is_plural = pronoun.startswith("their") and name.endswith("s")
        name += apostrophe if is_plural else f"{apostrophe}s"
    return name


def _may_stand_in(name: str) -> bool:
    """Return False for "a man", which would read as another, and for "her father"."""
    words = name.split()
    is_definite = wording_of(words).opening in ("capital", "lower_case", "definite")
    has_pronoun = any(wording_of([word]).pronoun for word in words)
    return len(words) <= _LONGEST_STAND_IN and is_definite and not has_pronoun and name != NARRATOR


def _agrees(pronoun: str, name: str, kind: str) -> bool:
    """Return whether `name` has the pronoun's number, so that the verbs after it still fit."""
    wording = wording_of(name.split())
    head = wording.core[-1].lower()
    has_plural_ending = head.endswith("s") and not head.endswith(("ss", "us", "is"))
    is_plural = head in _PLURALS or "and" in wording.core
    if pronoun.startswith("the"):  # "they" may mean one person, and "James" is no plural
        return is_plural or (has_plural_ending and wording.opening != "capital")
    if pronoun.startswith("it"):
        return kind != "person" and not is_plural
    return not is_plural


def her_is_possessive(words: Sequence[str], place: int) -> bool | None:
    """Return True for "her hat", False for "thanked her warmly", and None if it could be either."""
    before = words[place - 1].lower() if place else ""
    after, later = ([word.lower() for word in words[place + 1 : place + 3]] + ["", ""])[:2]
    if after == "own":
        return True
    if after in ('"', "\u201c", "\u2018", "_") and is_content(later):
        return None
    if after in _AFTER_A_POSSESSOR or (after.endswith("ly") and not after.endswith("mily")):
        if is_content(later):
            return True if before in PREPOSITIONS or not before.isalpha() else None
        return after == "back" and before in FUNCTION_WORDS
    if not is_content(after):
        return False
    if after in _AFTER_AN_OBJECT:
        return None if after == "home" else False
    is_participle = after.endswith(("ing", "ed")) and not is_content(later)
    return None if before in _AMBIGUOUS_VERBS or is_participle else True
