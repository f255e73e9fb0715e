"""The cast: an entity for everyone and everything that the story names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, pairwise

from nicknames import NickNamer

from pipeline.coref.bearers import Bearer, join, one_bearer_each, with_short_names_joined
from pipeline.coref.book.corrections import Correction, correct_bearers, correct_descriptions
from pipeline.coref.book.cues import Cues
from pipeline.coref.book.story import Candidate, Entity, Story
from pipeline.coref.names import OFFICES, Name, name_of, split_off_nickname

_GIVES_AN_ALIAS = re.compile(
    r"([,(\u2014] (\w+ )*(known( to (\w+ )+)? ?as|nicknamed|whom (\w+ )+call(s|ed)|\w+ly called)"
    r"|([,(] )?(alias|a\.?k\.?a\.?))( \W)?"
)
_LONGEST_ALIAS_PHRASE = 9  # words
_MOST_PEOPLE = 300  # the commonest, since each is compared with all the others
_OFTEN = 8  # two people who are each named this often are sooner or later seen to be two
_LEAD = 4  # of several possible owners, one must have this many times the mentions of the rest
_REFERS_BACK = 0.4  # the least probability at which a pronoun tells a name's gender
_LINKED = 0.5  # the least sum of links and answers that shows a nickname to be in use


def name_the_cast(story: Story, cues: Sequence[Cues], corrections: Sequence[Correction]) -> None:
    """Give each mention that is a name its entity."""
    named = [each for each in story.candidates if each.name]
    bearers = _first_bearers(story, named)
    _count_meetings(story, bearers, cues)
    correct_bearers(bearers, corrections)
    for name, alias in _stated_aliases(story, named):
        if name in bearers and alias in bearers and bearers[name] is not bearers[alias]:
            bearers[alias].sentences -= bearers[name].sentences
            if not bearers[name].differs_from(bearers[alias]):
                join(bearers, bearers[name], bearers[alias])
    bearers = with_short_names_joined(bearers)
    _join_on_evidence(story, bearers, cues)
    entities = {
        bearer: Entity(
            bearer, bearer.gender if bearer.is_person else "", bearer.is_person, label=bearer.label
        )
        for bearer in bearers.values()
    }
    offices = Counter(
        title
        for bearer in entities
        if bearer.mentions >= _OFTEN and any(name.words for name in bearer.names)
        for title in bearer.titles & OFFICES
    )
    for candidate in named:
        assert candidate.name
        bearer = bearers[candidate.name]
        # Where there are several colonels, "the Colonel" is a description like any other.
        is_only_an_office = not any(name.words for name in bearer.names) and not bearer.label
        if is_only_an_office and offices[candidate.name.title] > 1:
            candidate.name = None
        else:
            candidate.assign(entities[bearer], "name", candidate.p_mention)
    correct_descriptions(story, corrections)


def _first_bearers(story: Story, named: Sequence[Candidate]) -> dict[Name, Bearer]:
    """Return a bearer for each name, with its types and the pronouns that refer back to it."""
    pronouns = defaultdict[Name, Counter[str]](Counter)
    for candidate in story.candidates:
        if candidate.person in ("he", "she"):
            shares = defaultdict[Name, float](float)
            for other, probability in candidate.antecedents:
                if other.name:
                    shares[other.name] += probability
            for name, share in shares.items():
                pronouns[name][candidate.person] += share > _REFERS_BACK
    # In `"Mr. Hale," she said to Hale`, one name is spoken and one narrated, which shows nothing.
    placed = (
        (each.name, 2 * story.sentences[each.first] + (each.speech is None))
        for each in named
        if each.name
    )
    bearers = one_bearer_each(placed, {name: +own for name, own in pronouns.items()})
    for candidate in named:
        assert candidate.name
        bearers[candidate.name].as_person += candidate.type == "person"
        bearers[candidate.name].as_thing += candidate.type not in ("person", "")
    return bearers


def _stated_aliases(story: Story, named: Sequence[Candidate]) -> Iterator[tuple[Name, Name | None]]:
    """Yield pairs as in 'Robert "Bobby" Tate' and "Robert, known as Bobby"."""
    for candidate in named:
        if candidate.name and (nickname := split_off_nickname(story.wording(candidate))[1]):
            yield candidate.name, name_of(nickname)
            yield candidate.name, name_of([*nickname, story.wording(candidate)[-1]])
    for one, other in pairwise(named):
        between = range(one.last - one.after_name + 1, other.first)
        phrase = " ".join(map(story.word, between[:_LONGEST_ALIAS_PHRASE]))
        is_near = len(between) <= _LONGEST_ALIAS_PHRASE
        if one.name and one.type == other.type and is_near and _GIVES_AN_ALIAS.fullmatch(phrase):
            yield one.name, other.name


def _join_on_evidence(story: Story, bearers: dict[Name, Bearer], cues: Sequence[Cues]) -> None:
    """Join names that may be one person's, such as "Mrs. Hale" and "Ann Hale", if the text agrees.

    Each such pair may as well be mother and daughter, or two brothers. But two people who are
    named often will at some time share a sentence, or speak to or of each other.
    """
    people = [each for each in dict.fromkeys(bearers.values()) if each.is_person]
    partners = defaultdict[Bearer, list[Bearer]](list)
    people.sort(key=lambda each: -each.mentions)
    for one, other in combinations(people[:_MOST_PEOPLE], 2):
        for short, full in ((one, other), (other, one)):
            if _may_be_short_for(short, full) and not short.differs_from(full):
                partners[short].append(full)
    wives = set(_wives(story))

    def is_shown(short: Bearer, full: Bearer) -> bool:
        if "miss" in short.titles and _has_a_sister(short, full, people):
            return False
        if "mrs" not in short.titles:
            return _link_strength(story, short, full) + _answers(cues, short, full) >= _LINKED
        are_common = min(short.mentions, full.mentions) >= _OFTEN
        return bool(wives & set(full.names)) or (are_common and not _has_a_daughter(short, bearers))

    for first_bearer, possible in partners.items():
        short = bearers[first_bearer.names[0]]
        owners = dict.fromkeys(bearers[each.names[0]] for each in possible)
        shown = [full for full in owners if full is not short and is_shown(short, full)]
        shown.sort(key=lambda each: -each.mentions)
        is_clear = shown and all(shown[0].mentions >= _LEAD * each.mentions for each in shown[1:])
        if is_clear and not short.differs_from(shown[0]):
            join(bearers, shown[0], short)


def _may_be_short_for(short: Bearer, full: Bearer) -> bool:
    """Return whether `short` is a title with the surname of `full`, or a nickname for it."""
    full_names = [name for name in full.names if name.words[1:]]
    surnames = {name.words[-1] for name in full_names}
    if any(name.words[1:] and name.words[-1] not in surnames for name in short.names):
        return False
    has_a_first_name = any(name.words[1:] for name in short.names)
    for name in () if has_a_first_name else short.names:
        if name.title == "mrs" and len(name.words) == 1 and name.words[0] in surnames:
            return full.gender == "she" and "miss" not in full.titles
        if name.title in ("mr", "miss") and any(
            name.shortens(x) and x.title == name.title for x in full_names
        ):
            return True  # "Mr. Knightley" may be the brother of a frequent "Mr. John Knightley"
        if not name.title and len(name.words) == 1 and name.words[0] in surnames:
            return True
    first_names = {
        name.words[0] for name in full.names if name.words[1:] or (name.words and not name.title)
    }
    return any(
        name.words[0] in nicknames_of(first)
        for name in short.names
        if name.words and (name.words[1:] or not name.title)
        for first in first_names
    )


@cache
def nicknames_of(first_name: str) -> frozenset[str]:
    """Return the usual short forms of `first_name`, and those that end in "ie" or "y"."""
    listed = _namer().nicknames_of(first_name)
    stems = {first_name[:size] for size in range(2, 6)}
    stems |= {each.removesuffix("y") for each in listed}
    formed = {
        stem + twice + end for stem in stems for twice in ("", stem[-1]) for end in ("ie", "y")
    }
    return frozenset(listed | formed) - {first_name}


_namer = cache(NickNamer)


def _count_meetings(story: Story, bearers: dict[Name, Bearer], cues: Sequence[Cues]) -> None:
    """Record for each tagged speaker whom they call, speak of, or are answered by."""
    for own, following in pairwise([*cues, Cues()]):
        if own.tag and own.tag.name:
            # People do say their own full names, but hardly a part of them.
            spoken_of = [each for each in own.spoken_of if each.name and len(each.name.words) == 1]
            answering = following.tag if following.follows_at_once else None
            others = *own.called, *spoken_of, own.spoken_to, answering
            bearers[own.tag.name].speeches += 1
            bearers[own.tag.name].met.update({each.name for each in others if each and each.name})
    labels = (own.tag for own, speech in zip(cues, story.speeches, strict=True) if speech.label)
    for name, answering_name in pairwise(each.name for each in labels if each and each.name):
        if name != answering_name:
            bearers[name].answered_by.add(answering_name)


def _answers(cues: Sequence[Cues], called: Bearer, answering: Bearer) -> int:
    """Return how often a speech calls the one, and the next speech is tagged with the other."""
    return sum(
        any(each.name in called.names for each in own.called)
        for own, following in pairwise(cues)
        if following.tag and following.tag.name in answering.names
    )


def _wives(story: Story) -> Iterator[Name]:
    """Yield the names to which the "her" of "her husband" points."""
    for candidate in story.candidates:
        after = candidate.last + 1 + story.is_possessor(candidate)
        if story.word(after) != "husband":
            continue
        if candidate.name:
            yield candidate.name
        elif story.word(candidate.last) == "her":
            yield from (other.name for other, p in candidate.antecedents if other.name and p > 0.5)


def _has_a_daughter(married: Bearer, bearers: dict[Name, Bearer]) -> bool:
    """Return whether the text has a "Miss" with the surname of `married`."""
    surnames = {name.words[-1] for name in married.names if name.words}
    return any(name.title == "miss" and name.words[-1] in surnames for name in bearers)


def _has_a_sister(unmarried: Bearer, one: Bearer, people: Sequence[Bearer]) -> bool:
    """Return whether a common woman other than `one` could be the "Miss Hale" `unmarried`."""
    surnames = {name.words[-1] for name in unmarried.names if name.words}
    return any(
        name.words[1:] and name.words[-1] in surnames
        for each in people
        if each not in (unmarried, one) and each.gender == "she" and each.mentions >= _OFTEN
        for name in each.names
    )


def _link_strength(story: Story, one: Bearer, other: Bearer) -> float:
    """Return how many of the resolver's links, summed by probability, join their names."""
    own, theirs = set(one.names), set(other.names)
    return sum(
        probability
        for candidate in story.candidates
        if candidate.name in own or candidate.name in theirs
        for antecedent, probability in candidate.antecedents
        if antecedent.name in (theirs if candidate.name in own else own)
    )
