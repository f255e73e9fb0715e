"""Rewriting a text with names in place of its pronouns. A pronoun stays wherever there is doubt.

A *stand-in* is the name or short description of an entity, in the form that replaces a pronoun.
"""

from collections.abc import Sequence

import pandas as pd

from pipeline.base.errors import UserError, called, quoted
from pipeline.coref.book.corrections import NARRATOR
from pipeline.text.forms import FUNCTION_WORDS, PREPOSITIONS, is_content, wording_of
from pipeline.text.spacing import as_typed
from pipeline.text.texts import Text

_MIN_CONFIDENCE = 0.75  # A pronoun stays if the resolver is less sure of it than this.
_POSSESSIVES = {"his", "hers", "its", "their", "theirs"}
# "I" and "you" stay, since their verbs would not fit a name. So do reflexives.
_REPLACED = {"he", "him", "she", "her", "it", "they", "them", *_POSSESSIVES}
_LONGEST_STAND_IN = 5  # A description with more words than this replaces no pronoun.
# These words would not fit after a name, as in "they're" and "they both".
_ONLY_AFTER_PRONOUNS = {"'re", "'ve", "'ll", "'d", "'s", "all", "both", "who", "whom", "two"}
_AUXILIARIES = {"n't", "is", "was", "are", "were", "do", "does", "did", "has", "have", "had"}
_AUXILIARIES |= {"will", "would", "can", "could", "should"}
_PLURALS = {"people", "men", "women", "children", "gentlemen", "police", "folk", "mice", "geese"}
# After "her", these words suggest an object, as in "left her alone".
_AFTER_AN_OBJECT = {"home", "alone", "now", "once", "more", "enough", "ever", "forward", "aside"}
_AFTER_AN_OBJECT |= {"something", "anything", "nothing", "everything", "today", "tomorrow"}
_AFTER_AN_OBJECT |= {"yesterday", "tonight", "here", "twice", "together", "sometimes", "upstairs"}
# After "her", these words may open a noun phrase, as in "her only son".
_AFTER_A_POSSESSOR = {"very", "only", "many", "two", "other", "back"}
# "Saw her face" and "saw her leave" look alike, and so do "gave her money" and "gave her word".
# These are the stems of such verbs. With every ending they also give non-words, which do no harm.
_TAKE_TWO_COMPLEMENTS = """see saw seen hear heard watch feel felt notice observ mak made find found
    keep kept leav left let bid bade help giv gave given tell told show send sent bring brought ask
    offer teach taught call think thought believ consider wish want get got set catch caught driv
    drove render declar pronounc imagin fanci suppos pay paid lend lent owe promis deni refus spar
    cost do did done bought buy hand caus grant allow wrote writ read""".split()  # noqa: SIM905
_ENDINGS = ("", "e", "s", "es", "d", "ed", "n", "ing", "ting")
_AMBIGUOUS_VERBS = {stem + ending for stem in _TAKE_TWO_COMPLEMENTS for ending in _ENDINGS}


def without_pronouns(text: Text, mentions: pd.DataFrame) -> str:
    """Return `text` as a string, with a name for each pronoun that can safely have one.

    `mentions` are the rows that `annotate` gave for it. Raise UserError if they do not match it.
    """
    words, gaps = text.document.words, text.gaps()
    for first, last, wording in mentions[["first", "last", "text"]].itertuples(index=False):
        in_text = "".join(words[first : last + 1])
        if "".join(in_text.split()) != "".join(wording.split()):  # Spacing does not count.
            raise UserError(
                f"The mentions are of another text: {called(text.name)} does not have "
                f"{quoted(wording)} at word {first + 1}. Give the text that `annotate` was given."
            )
    apostrophe = "\u2019" if any("\u2019" in word for word in words) else "'"
    written = list(words)
    is_one_word = mentions["first"] == mentions["last"]
    is_sure = mentions["confidence"] >= _MIN_CONFIDENCE
    candidates = mentions[is_one_word & is_sure][["first", "name", "type"]].fillna("")
    for place, name, entity_type in candidates.itertuples(index=False):
        if stand_in := _stand_in(words, place, name, entity_type, apostrophe):
            # A name such as "Mr. B." shares its full stop with the sentence's end.
            has_two_stops = stand_in.endswith(".") and words[place + 1 : place + 2] == ["."]
            written[place] = stand_in[:-1] if has_two_stops else stand_in
    return "".join(map(str.__add__, gaps, written))


def _stand_in(
    words: Sequence[str], place: int, name: str, entity_type: str, apostrophe: str
) -> str:
    """Return `name` in the form that replaces the pronoun `words[place]`, or "" if it cannot."""
    pronoun = words[place].lower()
    before = as_typed(words[place - 1]).lower() if place else ""
    after = as_typed(words[place + 1]).lower() if place + 1 < len(words) else ""
    if (
        pronoun not in _REPLACED
        or not _may_stand_in(name)
        or not _agrees(pronoun, name, entity_type)
    ):
        return ""
    is_possessive = her_is_possessive(words, place) if pronoun == "her" else pronoun in _POSSESSIVES
    is_question_tag = after == "?" and before in _AUXILIARIES
    if is_possessive is None or is_question_tag:
        return ""
    if not is_possessive and after in _ONLY_AFTER_PRONOUNS:
        return ""
    # A person's name may be set in capitals, as in a chapter's first words.
    if name.isupper() and entity_type in ("person", "") and len(name) > 3:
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
    """Return whether `name` is short and definite enough to replace a pronoun.

    "A man" would read as another man, and "her father" has a pronoun of its own.
    """
    words = name.split()
    is_definite = wording_of(words).opening in ("capital", "lower_case", "definite")
    has_pronoun = any(wording_of([word]).pronoun for word in words)
    return len(words) <= _LONGEST_STAND_IN and is_definite and not has_pronoun and name != NARRATOR


def _agrees(pronoun: str, name: str, entity_type: str) -> bool:
    """Return whether `name` has the pronoun's number, so that the verbs after it still fit."""
    wording = wording_of(name.split())
    head = wording.core[-1].lower()
    has_plural_ending = head.endswith("s") and not head.endswith(("ss", "us", "is"))
    is_plural = head in _PLURALS or "and" in wording.core
    if pronoun.startswith("the"):
        # "They" may mean one person, and "James" is no plural.
        return is_plural or (has_plural_ending and wording.opening != "capital")
    if pronoun.startswith("it"):
        return entity_type != "person" and not is_plural
    return not is_plural


def her_is_possessive(words: Sequence[str], place: int) -> bool | None:
    """Return whether the "her" at `words[place]` is possessive, or None if it could be either.

    It is in "her hat", and is not in "thanked her warmly".
    """
    before = words[place - 1].lower() if place else ""
    after = words[place + 1].lower() if place + 1 < len(words) else ""
    later = words[place + 2].lower() if place + 2 < len(words) else ""
    if after == "own":
        return True
    if after in ('"', "\u201c", "\u2018", "_") and is_content(later):
        return None
    is_adverb = after.endswith("ly") and not after.endswith("mily")  # "Family" is a noun.
    if after in _AFTER_A_POSSESSOR or is_adverb:
        if is_content(later):
            return True if before in PREPOSITIONS or not before.isalpha() else None
        return after == "back" and before in FUNCTION_WORDS
    if not is_content(after):
        return False
    if after in _AFTER_AN_OBJECT:
        return None if after == "home" else False
    is_participle = after.endswith(("ing", "ed")) and not is_content(later)
    return None if before in _AMBIGUOUS_VERBS or is_participle else True
