"""Turning a resolver's offers into candidates, with their names and pronouns told apart.

An offer is what the resolver thinks of one span. The resolver sees a few thousand words at a time,
but the whole text shows which names there are. So names that it has cut short or passed over are
mended here. story.py defines the other terms.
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

_ARCHAIC_YOU = {"thou", "thee", "thy", "thine", "thyself", "ye"}
_GENDER_OF_PERSON = {"he": "he", "she": "she", "we": "they", "they": "they"}
# These may tell two people of one surname apart, as in "young Hale" and "old Hale".
_DISTINGUISHING_WORDS = {"young", "old", "elder", "younger", "other", "first", "second", "late"}
# A phrase with one of these is about more than one person, as "Tom's Ann" and "Tom and Ann" are.
_JOINING_WORDS = {"'s", "\u2019s", "'", "\u2019", "and", "or"}

_MIN_LINK_PROBABILITY = 2e-3  # Links that are no likelier than this are dropped, to save time.
# A capitalised word is a noun if "a" or "an" precedes it more often than this, per use as a name.
_NOUN_USES_PER_NAME_USE = 0.25
_MAX_NAME_WORDS = 12  # A longer run of capitalised words and their punctuation is not a name.
# A name is added where it was passed over, if the resolver took this share of its uses for people.
_MIN_RECOGNISED_SHARE = 0.5
_P_MENDED_MENTION = 0.9  # This stands for the probability of a name that the resolver has missed.


def candidates_of(
    document: Document,
    offers: Sequence[Offer],
    speeches: Sequence[Speech],
    listed_keys: Collection[str],
) -> list[Candidate]:
    """Return the document's possible mentions, by their first word and then the longest first.

    They come from the network's probabilities for each span (`offers`), with names that it missed
    added. `listed_keys` has the names in the user's table, as normalised by `wording_key`.
    """
    words = document.words
    candidates = [
        Candidate(*offer.span, offer.p_mention, offer.type, offer.p_none) for offer in offers
    ]
    for candidate, offer in zip(candidates, offers, strict=True):
        candidate.antecedents = [
            (candidates[index], probability)
            for index, probability in offer.antecedents
            if probability > _MIN_LINK_PROBABILITY
        ]
        _set_form(candidate, words)

    # Any lower-case noun for a person may be a title: "a ranger" shows that "Ranger Roe" has one.
    titles = {
        candidate.head
        for candidate in candidates
        if candidate.is_likely
        and candidate.type == "person"
        and words[candidate.last] == candidate.head
    }
    for candidate in candidates:
        if candidate.is_likely and not candidate.person:
            _set_name(candidate, words, titles)
    _unname_capitalised_nouns(candidates, document)
    _name_described_people(candidates, words)

    mended = list(_mended_names(candidates, document, titles, listed_keys))
    candidates = _with_names_added(candidates, mended)
    labels = [_label_candidate(*speech.label, words) for speech in speeches if speech.label]
    candidates = _with_names_added(candidates, labels)
    return _without_replaced(candidates, _names_inside_names(candidates))


# What a candidate's own words show


def _set_form(candidate: Candidate, words: Sequence[str]) -> None:
    """Set a mention's grammatical `person`, `head`, `gender` and `is_indefinite` from its words."""
    phrase = words[candidate.first : candidate.last + 1]
    wording = wording_of(phrase)
    if wording.pronoun:
        candidate.person = wording.pronoun.person
        candidate.gender = _GENDER_OF_PERSON.get(candidate.person, "")
    elif len(phrase) == 1 and phrase[0].lower() in _ARCHAIC_YOU:
        candidate.person = "you"
    else:
        candidate.head = folded(phrase[wording.head])
        if candidate.type == "person":
            candidate.gender = GENDER_OF_NOUN.get(candidate.head, "")
        candidate.is_indefinite = wording.opening in ("indefinite", "quantified")


def _set_name(candidate: Candidate, words: Sequence[str], titles: Collection[str]) -> None:
    """Set `candidate.name` if the mention is a proper name, or is a person and opens with one."""
    phrase = words[candidate.first : candidate.last + 1]
    candidate.name = name_in(phrase, titles)
    if candidate.name or candidate.type != "person":
        return
    # In "Tom Hale of Leeds" and "Ann, who was late", the name ends at the head.
    up_to_head = phrase[: wording_of(phrase).head + 1]
    name = name_in(up_to_head, titles)
    if name and name.words:
        candidate.name = name
        candidate.words_after_name = len(phrase) - len(up_to_head)


def name_in(words: Sequence[str], titles: Collection[str] = ()) -> Name | None:
    """Return `words` as a name, or None if they are not one.

    "The Hatter" and "the Colonel" count as names, but "Sir" and "WOMAN" do not. `titles` are
    lower-case words that count as titles, besides the usual ones.
    """
    if len(words) > 1 and words[0].lower() == "the":
        words = words[1:]
    if len(words) == 1:
        word = words[0]
        if word.istitle() and title_of(word) in OFFICES:
            return Name(title_of(word), ())
        if folded(word) in CALLING_NOUNS or (word.isupper() and folded(word) in GENDER_OF_NOUN):
            return None
    return name_of(words, titles)


# What the rest of the text shows about a candidate's name


def _unname_capitalised_nouns(candidates: Sequence[Candidate], document: Document) -> None:
    """Set `name` to None on each mention that looks like a proper name, but is a common noun.

    "The American" is a noun if the text often says "an American". "People" is one if it has its
    capital only at the start of a sentence, and "people" also occurs.
    """
    words, sentence_starts = document.words, set(document.sentence_starts)
    inside_sentences = {
        word
        for position, word in enumerate(words)
        if position not in sentence_starts and words[position - 1] not in MARKS
    }
    name_uses = Counter(candidate.name for candidate in candidates)
    noun_uses = Counter(
        folded(word) for before, word in pairwise(words) if before in ("a", "an") and word.istitle()
    )
    for candidate in candidates:
        is_a_noun = (
            candidate.name == Name("", (candidate.head,))
            and candidate.type == "person"
            and noun_uses[candidate.head] > _NOUN_USES_PER_NAME_USE * name_uses[candidate.name]
        )
        word = words[candidate.first]
        only_opens_sentences = (
            candidate.first == candidate.last
            and word.istitle()
            and word not in inside_sentences
            and word.lower() in inside_sentences
        )
        if is_a_noun or only_opens_sentences:
            candidate.name = None


def _name_described_people(candidates: Sequence[Candidate], words: Sequence[str]) -> None:
    """Set `name` on each description that ends in a person's name, such as "my friend Ann".

    The text must also use that name alone.
    """
    people_names = {
        candidate.name for candidate in candidates if candidate.name and candidate.type == "person"
    }
    for candidate in candidates:
        is_a_description = candidate.head and not candidate.name
        if not (is_a_description and candidate.is_likely and candidate.type == "person"):
            continue
        phrase = words[candidate.first : candidate.last + 1]
        up_to_head = phrase[: wording_of(phrase).head + 1]
        lower = [word.lower() for word in up_to_head]
        if _JOINING_WORDS & set(lower) or lower[0] in ("a", "an"):
            continue
        # The longest ending that is a name decides.
        for start in range(1, len(up_to_head)):
            name = name_of(up_to_head[start:])
            if name is None or name not in people_names:
                continue
            is_distinguished = not _DISTINGUISHING_WORDS.isdisjoint(lower)
            is_one_of_several = is_distinguished and _is_shared_surname(name, people_names)
            # In "my friend Eve Hale", "Hale" is only a part of the name.
            is_whole = start == 1 or not up_to_head[start - 1].istitle()
            if is_whole and not is_one_of_several:
                candidate.name = name
            break


def _is_shared_surname(name: Name, all_names: Collection[Name]) -> bool:
    """Return whether `name` is a surname that `all_names` have with several first names."""
    if len(name.words) != 1:
        return False
    first_names = {
        other.words[0]
        for other in all_names
        if len(other.words) > 1 and other.words[-1] == name.words[0]
    }
    return len(first_names) > 1


# Names that the resolver has missed


def _mended_names(
    candidates: Sequence[Candidate],
    document: Document,
    titles: Collection[str],
    listed_keys: Collection[str],
) -> Iterator[Candidate]:
    """Yield a new mention for each proper name that the network has missed or cut short.

    `listed_keys` has the names in the user's table, as normalised by `wording_key`.
    """
    words = document.words
    mentions_ending_at = defaultdict[int, list[Candidate]](list)
    names_covering = defaultdict[int, set[Name]](set)
    uses_as_person = Counter[Name]()
    for candidate in candidates:
        if candidate.is_likely:
            mentions_ending_at[candidate.last].append(candidate)
        if candidate.name:
            if candidate.type == "person":
                uses_as_person[candidate.name] += 1
            for position in range(candidate.first, candidate.last + 1):
                names_covering[position].add(candidate.name)
    if listed_keys:
        # The user's table is needed only for a name that the resolver has found nowhere.
        listed_keys = set(listed_keys) - {
            wording_key(words[candidate.first : candidate.last + 1])
            for candidate in candidates
            if candidate.is_likely
        }
    surnames = {name.words[-1] for name in uses_as_person if name.words}

    runs = [
        (first, last)
        for first, last in _runs_of_capitals(document)
        if last - first < _MAX_NAME_WORDS
    ]
    names = [name_of(words[first : last + 1], titles) for first, last in runs]
    occurrences = Counter(names)
    for (first, last), name in zip(runs, names, strict=True):
        if not name or name in names_covering[last]:
            continue
        phrase = words[first : last + 1]
        _, nickname = split_off_nickname(phrase)
        # The resolver may have only "Al Roe" of "Al Roe, Jr.", or only "Al" of 'Al "Red" Roe'.
        is_cut_short = bool(name.suffix or nickname) and any(
            mentions_ending_at[position] for position in range(first, last + 1)
        )
        # "Hale" was not passed over in "young Hale", where it ends a longer mention.
        ends_a_mention = any(mention.first < first for mention in mentions_ending_at[last])
        is_passed_over = not ends_a_mention and (
            uses_as_person[name] >= _MIN_RECOGNISED_SHARE * occurrences[name]
            or wording_key(phrase) in listed_keys
            or (title_of(phrase[0]) in ("mr", "mrs", "miss") and name.words[-1] in surnames)
        )
        if is_cut_short or is_passed_over:
            yield Candidate(
                first, last, _P_MENDED_MENTION, "person", head=name.words[-1], name=name
            )


def _runs_of_capitals(document: Document) -> Iterator[tuple[int, int]]:
    """Yield the first and last position of each run of capitalised words that may be a name."""
    words, sentence_starts = document.words, set(document.sentence_starts)
    line_breaks = document.line_breaks or {}
    after_blank_lines = {position for position, count in line_breaks.items() if count > 1}

    def is_name_part(position: int) -> bool:
        """Return whether the word there is a capitalised content word, or an initial."""
        if position >= len(words) or not words[position][0].isupper():
            return False
        word = words[position]
        return is_content(word) or (len(word) == 2 and word[1] == ".")

    def words_to_add(last: int) -> int:
        """Return by how many words the name that has reached `last` goes on, or 0 if it ends."""
        after = last + 1
        if after >= len(words) or after in after_blank_lines:
            return 0
        if words[after] in MARKS:  # as around the nickname in 'Robert "Bobby" Tate'
            has_both_words = is_name_part(after + 1) and is_name_part(after + 3)
            return 4 if has_both_words and words[after + 2] in MARKS else 0
        if words[after] == ",":  # as in "Al Roe, Jr."
            return 2 if is_name_part(after + 1) and is_suffix(words[after + 1]) else 0
        if words[after] in PARTICLES:  # as in "Anna van Dam"
            return 2 if is_name_part(after + 1) else 0
        # Only a title, such as "Mr.", carries a name over what seems to be a sentence's end.
        may_go_on = after not in sentence_starts or title_of(words[last])
        return 1 if is_name_part(after) and may_go_on else 0

    first = 0
    while first < len(words):
        last = first
        if is_name_part(first):
            while step := words_to_add(last):
                last += step
            yield first, last
        first = last + 1


def _label_candidate(first: int, last: int, words: Sequence[str]) -> Candidate:
    """Return a person's name mention for the words `first` to `last`, whatever they are.

    They are the speaker's name before a speech in a script, or a letter's signature.
    """
    phrase = [word.title() for word in words[first : last + 1] if word != "."]
    name = name_in(phrase) or Name("", tuple(map(folded, phrase)))
    return Candidate(first, last, 1.0, "person", head=folded(phrase[-1]), name=name)


# Replacing candidates


def _with_names_added(
    candidates: Sequence[Candidate], added: Sequence[Candidate]
) -> list[Candidate]:
    """Return the mentions `candidates` and the name mentions `added`, merged in the text's order.

    An added name replaces any candidate that crosses it, lies inside it, or is a name with the same
    first word. It takes over the possible antecedents of the first of them that has any.
    """
    added_at = {position: name for name in added for position in range(name.first, name.last + 1)}
    replacements: dict[Candidate, Candidate] = {}
    for candidate in candidates:
        for end in (candidate.first, candidate.last):
            name = added_at.get(end)
            if name is None:
                continue
            contains_the_name = candidate.first <= name.first and name.last <= candidate.last
            is_the_same = candidate.first == name.first and (
                candidate.last == name.last or candidate.name
            )
            if not contains_the_name or is_the_same:
                replacements[candidate] = name
                if not name.antecedents:
                    name.antecedents = candidate.antecedents
    merged = sorted([*candidates, *added], key=lambda mention: (mention.first, -mention.last))
    return _without_replaced(merged, replacements)


def _names_inside_names(candidates: Sequence[Candidate]) -> dict[Candidate, Candidate]:
    """Return a map from each name that is a part of a longer one to that longer one.

    An example is the "Ann" inside "Ann Hale". Both must have the same type.
    """
    outer_of: dict[Candidate, Candidate] = {}
    outer: Candidate | None = None
    for candidate in candidates:
        if not candidate.name:
            continue
        if not (outer and outer.name and candidate.last <= outer.last):
            outer = candidate
        elif set(candidate.name.words) <= set(outer.name.words) and candidate.type == outer.type:
            outer_of[candidate] = outer
    return outer_of


def _without_replaced(
    candidates: Sequence[Candidate], replacements: dict[Candidate, Candidate]
) -> list[Candidate]:
    """Return the mentions that are not keys of `replacements`, with their antecedents updated.

    Where a possible antecedent has been replaced, its replacement takes its place.
    """
    if not replacements:
        return list(candidates)
    kept = [candidate for candidate in candidates if candidate not in replacements]
    for candidate in kept:
        moved_links = []
        for antecedent, probability in candidate.antecedents:
            target = replacements.get(antecedent, antecedent)
            if target is not candidate:
                moved_links.append((target, probability))
        candidate.antecedents = moved_links
    return kept
