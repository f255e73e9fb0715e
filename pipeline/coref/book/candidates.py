"""From a resolver's offers to possible mentions, with their names and pronouns told apart.

The resolver sees a few thousand words, but the whole text shows which names there are. So names
that it has cut short or passed over are mended here.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from pipeline.coref.book.corrections import wording_key
from pipeline.coref.book.nouns import CALLING_NOUNS, GENDER_OF_NOUN
from pipeline.coref.book.story import Candidate
from pipeline.coref.linking import Offer
from pipeline.coref.names import (
    OFFICES,
    PARTICLES,
    Name,
    folded,
    is_suffix,
    name_of,
    split_off_nickname,
    title_of,
)
from pipeline.text.document import Document
from pipeline.text.forms import is_content, wording_of
from pipeline.text.speech import MARKS, Speech

_ARCHAIC = dict.fromkeys(("thou", "thee", "thy", "thine", "thyself", "ye"), "you")
_GENDER_OF_PERSON = {"he": "he", "she": "she", "we": "they", "they": "they"}
_TELL_TWO_APART = {"young", "old", "elder", "younger", "other", "first", "second", "late"}
_JOIN_PHRASES = {"'s", "\u2019s", "'", "\u2019", "and", "or"}
_LONGEST_NAME = 6  # words
_AS_A_NOUN = 0.25  # a word is a noun if "a" stands before it this often for each use as a name
_SLIGHT = 2e-3  # links that are less likely than this change nothing, and cost time
_SURE = 0.9  # stands for the probability of a mention that the resolver has not judged
_MOSTLY = 0.5  # of its occurrences, a name is a mention in this share, or else it is not mended


def candidates_of(
    document: Document, offers: Sequence[Offer], speeches: Sequence[Speech], listed: Collection[str]
) -> list[Candidate]:
    """Return the document's possible mentions in its order, and the longer of two first.

    `listed` has the `wording_key` of each name in the user's table.
    """
    words = document.words
    found = [Candidate(*offer.span, offer.p_mention, offer.type, offer.p_none) for offer in offers]
    for candidate, offer in zip(found, offers, strict=True):
        candidate.antecedents = [(found[place], p) for place, p in offer.antecedents if p > _SLIGHT]
        _describe(candidate, words)
    # In "an inspector" and "Inspector Gault", the first shows that the second has a title.
    titles = {
        each.head
        for each in found
        if each.is_likely and each.type == "person" and words[each.last] == each.head
    }
    for candidate in found:
        if candidate.is_likely and not candidate.person:
            _name(candidate, words, titles)
    _unname_capitalised_nouns(found, document)
    _name_described_people(found, words)
    found = _with_names(found, list(_mended_names(found, document, titles, listed)))
    labels = (speech.label for speech in speeches if speech.label)
    found = _with_names(found, [_label(*span, words) for span in labels])
    return _without(found, _parts_of_names(found))


def _describe(candidate: Candidate, words: Sequence[str]) -> None:
    own = words[candidate.first : candidate.last + 1]
    wording = wording_of(own)
    if wording.pronoun:
        candidate.person = wording.pronoun.person
        candidate.gender = _GENDER_OF_PERSON.get(candidate.person, "")
    elif len(own) == 1 and own[0].lower() in _ARCHAIC:
        candidate.person = "you"
    else:
        candidate.head = folded(own[wording.head])
        if candidate.type == "person":
            candidate.gender = GENDER_OF_NOUN.get(candidate.head, "")
        candidate.is_indefinite = wording.opening in ("indefinite", "quantified")


def _name(candidate: Candidate, words: Sequence[str], titles: Collection[str]) -> None:
    own = words[candidate.first : candidate.last + 1]
    candidate.name = name_in(own, titles)
    if not candidate.name and candidate.type == "person":
        # As in "Josiah Bounderby of Coketown" and "Ann, who was late"
        wording = wording_of(own)
        name = name_in(own[: wording.head + 1], titles)
        if name and name.words:
            candidate.name, candidate.after_name = name, len(own) - wording.head - 1


def name_in(words: Sequence[str], titles: Collection[str] = ()) -> Name | None:
    """Return the name that `words` are, where "the Hatter" and "the Colonel" count as names."""
    own = words[1:] if words[0].lower() == "the" and words[1:] else words
    if len(own) == 1 and own[0].istitle() and title_of(own[0]) in OFFICES:
        return Name(title_of(own[0]), ())
    is_a_noun = len(own) == 1 and (
        folded(own[0]) in CALLING_NOUNS or (own[0].isupper() and folded(own[0]) in GENDER_OF_NOUN)
    )
    return None if is_a_noun else name_of(own, titles)


def _unname_capitalised_nouns(candidates: Sequence[Candidate], document: Document) -> None:
    """Take neither "the American" for a name, nor a "People" that only ever opens a sentence."""
    words, starts = document.words, set(document.sentence_starts)
    inside_sentences = {
        word
        for place, word in enumerate(words)
        if place not in starts and words[place - 1] not in MARKS
    }
    as_names = Counter(each.name for each in candidates)
    as_nouns = Counter(
        folded(word) for before, word in pairwise(words) if before in ("a", "an") and word.istitle()
    )
    for each in candidates:
        word = words[each.first]
        is_one_word = each.name == Name("", (each.head,)) and each.type == "person"
        if is_one_word and as_nouns[each.head] > _AS_A_NOUN * as_names[each.name]:
            each.name = None
        if each.name and each.first == each.last and word not in inside_sentences:
            each.name = None if word.lower() in inside_sentences and word.istitle() else each.name


def _name_described_people(candidates: Sequence[Candidate], words: Sequence[str]) -> None:
    """Give "the unhappy Mr. Hale" and "my friend Ann" the names that the text also uses alone."""
    known = {each.name for each in candidates if each.name and each.type == "person"}
    for candidate in candidates:
        if candidate.name or not candidate.head or not candidate.is_likely:
            continue
        own = words[candidate.first : candidate.last + 1]
        core = own[: wording_of(own).head + 1]
        lower = [word.lower() for word in core]
        if candidate.type != "person" or _JOIN_PHRASES & set(lower) or lower[0] in ("a", "an"):
            continue
        for start in range(1, len(core)):
            if (name := name_of(core[start:])) in known:
                is_one_of_several = _TELL_TWO_APART & set(lower) and _is_a_family(name, known)
                is_whole = start == 1 or not core[start - 1].istitle()
                candidate.name = name if is_whole and not is_one_of_several else None
                break


def _is_a_family(name: Name | None, known: Collection[Name | None]) -> bool:
    """Return whether `name` is a surname that comes with more than one first name."""
    if name is None or len(name.words) != 1:
        return False
    full = (each for each in known if each and each.words[1:] and each.words[-1] == name.words[0])
    return len({each.words[0] for each in full}) > 1


def _runs_of_capitals(document: Document) -> Iterator[tuple[int, int]]:
    """Yield the first and last word of each stretch that looks like a name."""
    words, starts = document.words, set(document.sentence_starts)
    breaks = {place for place, count in (document.line_breaks or {}).items() if count > 1}

    def is_part(place: int) -> bool:
        if place >= len(words) or not words[place][0].isupper():
            return False
        return is_content(words[place]) or (len(words[place]) == 2 and words[place][1] == ".")

    def step_from(last: int) -> int:
        """Return by how many words the name that has reached `last` goes on, or 0 if it ends."""
        after = last + 1
        if after >= len(words) or after in breaks:
            return 0
        if words[after] in MARKS:  # as around the nickname in 'Robert "Bobby" Tate'
            is_closed = is_part(after + 1) and is_part(after + 3) and words[after + 2] in MARKS
            return 4 if is_closed else 0
        if words[after] == ",":
            return 2 if is_part(after + 1) and is_suffix(words[after + 1]) else 0
        if words[after] in PARTICLES:
            return 2 if is_part(after + 1) else 0
        return 1 if is_part(after) and (after not in starts or title_of(words[last])) else 0

    first = 0
    while first < len(words):
        last = first
        if is_part(first):
            while step := step_from(last):
                last += step
            yield first, last
        first = last + 1


def _mended_names(
    candidates: Sequence[Candidate],
    document: Document,
    titles: Collection[str],
    listed: Collection[str],
) -> Iterator[Candidate]:
    """Yield the names that the resolver has passed over, or of which it has only a part."""
    words = document.words
    ending_at, names_at = defaultdict(list), defaultdict(set)
    types = defaultdict[Name, Counter[str]](Counter)
    for candidate in candidates:
        if candidate.is_likely:
            ending_at[candidate.last].append(candidate)
        if candidate.name:
            types[candidate.name][candidate.type] += 1
            for place in range(candidate.first, candidate.last + 1):
                names_at[place].add(candidate.name)
    if listed:  # only a name that the resolver has found nowhere needs the user's word
        listed = set(listed) - {
            wording_key(words[each.first : each.last + 1]) for each in candidates if each.is_likely
        }
    runs = [(a, b) for a, b in _runs_of_capitals(document) if b - a < 2 * _LONGEST_NAME]
    names = [name_of(words[first : last + 1], titles) for first, last in runs]
    occurrences = Counter(names)
    surnames = {name.words[-1] for name, own in types.items() if name.words and own["person"]}
    for (first, last), name in zip(runs, names, strict=True):
        if not name or name in names_at[last]:
            continue
        own = words[first : last + 1]
        is_extended = name.suffix or split_off_nickname(own)[1]
        if is_extended and any(ending_at[place] for place in range(first, last + 1)):
            yield Candidate(first, last, _SURE, "person", head=name.words[-1], name=name)
        elif any(each.first < first for each in ending_at[last]):
            continue  # it ends a longer mention, as in "young Hale"
        elif (
            types[name]["person"] >= _MOSTLY * occurrences[name]
            or wording_key(own) in listed
            or (title_of(own[0]) in ("mr", "mrs", "miss") and name.words[-1] in surnames)
        ):
            yield Candidate(first, last, _SURE, "person", head=name.words[-1], name=name)


def _label(first: int, last: int, words: Sequence[str]) -> Candidate:
    own = [word.title() for word in words[first : last + 1] if word != "."]
    name = name_in(own) or Name("", tuple(map(folded, own)))
    return Candidate(first, last, 1.0, "person", head=folded(own[-1]), name=name)


def _with_names(candidates: Sequence[Candidate], added: Sequence[Candidate]) -> list[Candidate]:
    """Return `candidates` with the names `added`, in place of those that cross or lie in them."""
    covering = {place: each for each in added for place in range(each.first, each.last + 1)}
    replaced: dict[Candidate, Candidate] = {}
    for candidate in candidates:
        for name in filter(None, map(covering.get, (candidate.first, candidate.last))):
            is_around = candidate.first <= name.first and name.last <= candidate.last
            is_the_same = candidate.first == name.first and (
                candidate.last == name.last or candidate.name
            )
            if not is_around or is_the_same:
                replaced[candidate] = name
                name.antecedents = name.antecedents or candidate.antecedents
    both = sorted([*candidates, *added], key=lambda each: (each.first, -each.last))
    return _without(both, replaced)


def _without(
    candidates: Sequence[Candidate], replaced: dict[Candidate, Candidate]
) -> list[Candidate]:
    """Return the candidates that are not `replaced`, with their links moved to the replacements."""
    kept = [each for each in candidates if each not in replaced]
    for candidate in kept if replaced else ():
        moved = ((replaced.get(other, other), p) for other, p in candidate.antecedents)
        candidate.antecedents = [(other, p) for other, p in moved if other is not candidate]
    return kept


def _parts_of_names(candidates: Sequence[Candidate]) -> dict[Candidate, Candidate]:
    """Return each name that lies inside the same person's longer one, with that longer one."""
    parts: dict[Candidate, Candidate] = {}
    outer: Candidate | None = None
    for candidate in candidates:
        if not candidate.name:
            continue
        if not (outer and outer.name and candidate.last <= outer.last):
            outer = candidate
        elif set(candidate.name.words) <= set(outer.name.words) and candidate.type == outer.type:
            parts[candidate] = outer
    return parts
