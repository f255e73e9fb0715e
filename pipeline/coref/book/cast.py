"""The cast: an entity for everyone and everything that a story names.

Each name starts with a bearer of its own. Bearers are then joined, on the surest grounds first: the
user's corrections, aliases that the text states, short forms such as "Hale" for "Mr. Hale", and
last those pairs that need evidence, such as "Mrs. Hale" and "Ann Hale". story.py defines the terms.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, pairwise

from nicknames import NickNamer

from pipeline.coref.bearers import Bearer, join_bearers, one_bearer_each, with_short_names_joined
from pipeline.coref.book.corrections import Correction, correct_bearers, correct_descriptions
from pipeline.coref.book.cues import Cues
from pipeline.coref.book.story import Candidate, Entity, Story
from pipeline.coref.names import OFFICES, Name, name_of, split_off_nickname

# This matches the words between a name and its alias, such as ", known to all as" or "alias".
_ALIAS_PHRASE = re.compile(
    r"([,(\u2014] (\w+ )*(known( to (\w+ )+)? ?as|nicknamed|whom (\w+ )+call(s|ed)|\w+ly called)"
    r"|([,(] )?(alias|a\.?k\.?a\.?))( \W)?"
)
_MAX_ALIAS_PHRASE_WORDS = 9

# A pronoun tells a name's gender if its links to that name sum to more than this.
_MIN_GENDER_LINK = 0.4
_MIN_WIFE_LINK = 0.5  # The "her" of "her husband" means a name if their link is above this.
# Someone with this many mentions by name is frequent. Two frequent people are sooner or later seen
# to be two.
_FREQUENT_MENTIONS = 8
_MAX_COMPARED_PEOPLE = 300  # Only the commonest are compared, as each is with all the others.
# Two names are joined if their links, plus the calls of one that the other answers, sum to this.
_MIN_EVIDENCE = 0.5
# Of several people to whom a name may belong, one needs this many times the mentions of any other.
_OWNER_LEAD = 4
_NICKNAME_STEM_LETTERS = range(2, 6)  # how much of a first name "Robbie" or "Eddy" may keep


def name_the_cast(
    story: Story, all_cues: Sequence[Cues], corrections: Sequence[Correction]
) -> None:
    """Give an entity to each mention that is a name, and to each that the user has corrected.

    Names of one person, such as "Ann" and "Ann Hale", get the same entity. `all_cues` has, for each
    of the story's speeches, the mentions that hint at its speaker and addressee.
    """
    named = [candidate for candidate in story.candidates if candidate.name]
    bearers = _separate_bearers(story, named)
    _record_meetings(story, bearers, all_cues)
    correct_bearers(bearers, corrections)
    _join_stated_aliases(story, named, bearers)
    bearers = with_short_names_joined(bearers)
    _join_on_evidence(story, bearers, all_cues)
    _assign_entities(named, bearers)
    correct_descriptions(story, corrections)


def _assign_entities(named: Sequence[Candidate], bearers: dict[Name, Bearer]) -> None:
    """Make an entity for each group of coreferent names (bearer), and assign its mentions to it.

    `named` are the mentions that are names. "The Colonel" stops being one if the story has several
    frequent colonels.
    """
    entities = {
        bearer: Entity(
            bearer,
            gender=bearer.gender if bearer.is_person else "",
            is_person=bearer.is_person,
            label=bearer.label,
        )
        for bearer in bearers.values()
    }
    frequent_holders = Counter(
        office
        for bearer in entities
        if bearer.mentions >= _FREQUENT_MENTIONS and any(name.words for name in bearer.names)
        for office in bearer.titles & OFFICES
    )
    for candidate in named:
        assert candidate.name
        bearer = bearers[candidate.name]
        # Where there are several colonels, "the Colonel" is a description like any other.
        is_only_an_office = not any(name.words for name in bearer.names) and not bearer.label
        if is_only_an_office and frequent_holders[candidate.name.title] > 1:
            candidate.name = None
        else:
            candidate.assign(entities[bearer], "name", candidate.p_mention)


# What the story shows about each name by itself


def _separate_bearers(story: Story, named: Sequence[Candidate]) -> dict[Name, Bearer]:
    """Return a map from each name to a new group of names (bearer) that has only that one.

    Each records the name's sentences, the pronouns that refer to it, and its mentions' types.
    """
    occurrences = []
    for candidate in named:
        assert candidate.name
        # Names that often share a sentence are two people's. But `"Mr. Hale," she said to Hale`
        # shows nothing, so a sentence's speech and its narration get different numbers.
        spoken_part = 2 * story.sentences[candidate.first]
        part = spoken_part + 1 if candidate.speech is None else spoken_part
        occurrences.append((candidate.name, part))
    bearers = one_bearer_each(occurrences, _pronouns_by_name(story))
    for candidate in named:
        assert candidate.name
        if candidate.type == "person":
            bearers[candidate.name].as_person += 1
        elif candidate.type:
            bearers[candidate.name].as_thing += 1
    return bearers


def _pronouns_by_name(story: Story) -> dict[Name, Counter[str]]:
    """Return, for each name, how many forms of "he" and of "she" are clearly linked to it."""
    pronouns = defaultdict[Name, Counter[str]](Counter)
    for candidate in story.candidates:
        if candidate.person not in ("he", "she"):
            continue
        summed_links = defaultdict[Name, float](float)
        for antecedent, probability in candidate.antecedents:
            if antecedent.name:
                summed_links[antecedent.name] += probability
        for name, probability in summed_links.items():
            if probability > _MIN_GENDER_LINK:
                pronouns[name][candidate.person] += 1
    return dict(pronouns)


def _record_meetings(story: Story, bearers: dict[Name, Bearer], all_cues: Sequence[Cues]) -> None:
    """Record whom each named speaker addresses, speaks of, or is answered by.

    Only speakers who are named outright count, as in "said Ann". The record goes into the speaker's
    group of names in `bearers`. Those others are most likely other people, so this keeps their
    names from being joined to the speaker's.
    """
    for cues, next_cues in pairwise([*all_cues, Cues()]):
        if not (cues.tag and cues.tag.name):
            continue
        # People do say their own full names, but hardly a part of them.
        spoken_of = [
            mention for mention in cues.spoken_of if mention.name and len(mention.name.words) == 1
        ]
        answering = next_cues.tag if next_cues.follows_at_once else None
        others = [*cues.calls, *spoken_of, cues.spoken_to, answering]
        speaker = bearers[cues.tag.name]
        speaker.speeches += 1
        speaker.met.update({mention.name for mention in others if mention and mention.name})
    label_names = [
        cues.tag.name
        for cues, speech in zip(all_cues, story.speeches, strict=True)
        if speech.label and cues.tag and cues.tag.name
    ]
    for name, next_name in pairwise(label_names):
        if name != next_name:
            bearers[name].answered_by.add(next_name)


# Aliases that the text states


def _join_stated_aliases(
    story: Story, named: Sequence[Candidate], bearers: dict[Name, Bearer]
) -> None:
    """Merge in `bearers` each name's group with that of an alias which the text states for it.

    An example is "Robert, known as Bobby". The two stay apart if they are shown to be two people.
    """
    for name, alias in _stated_aliases(story, named):
        if name in bearers and alias in bearers and bearers[name] is not bearers[alias]:
            # Stating the alias puts both in one sentence, which must not count against joining.
            bearers[alias].sentences -= bearers[name].sentences
            if not bearers[name].differs_from(bearers[alias]):
                join_bearers(bearers, bearers[name], bearers[alias])


def _stated_aliases(story: Story, named: Sequence[Candidate]) -> Iterator[tuple[Name, Name | None]]:
    """Yield each name with an alias that the text states, or with None if that is not a name.

    'Robert "Bobby" Tate' gives "Bobby" and "Bobby Tate". "Robert, known as Bobby" gives "Bobby".
    """
    for candidate in named:
        wording = story.wording(candidate)
        _, nickname = split_off_nickname(wording)
        if candidate.name and nickname:
            yield candidate.name, name_of(nickname)
            yield candidate.name, name_of([*nickname, wording[-1]])
    for earlier, later in pairwise(named):
        gap = range(earlier.last - earlier.words_after_name + 1, later.first)
        if earlier.type != later.type or len(gap) > _MAX_ALIAS_PHRASE_WORDS:
            continue
        if earlier.name and _ALIAS_PHRASE.fullmatch(" ".join(map(story.word, gap))):
            yield earlier.name, later.name


# Names that are joined only on evidence


def _join_on_evidence(story: Story, bearers: dict[Name, Bearer], all_cues: Sequence[Cues]) -> None:
    """Merge in `bearers` the groups of names such as "Mrs. Hale" and "Ann Hale", given evidence.

    `bearers` maps each name to its group of coreferent names, and `all_cues` has the mentions that
    hint at each speech's speaker and addressee. Each such pair may as well be mother and daughter,
    or two brothers. But two people who are named often will at some time share a sentence, or speak
    to or of each other.
    """
    people = [bearer for bearer in dict.fromkeys(bearers.values()) if bearer.is_person]
    people.sort(key=lambda bearer: -bearer.mentions)
    possible_owners = defaultdict[Bearer, list[Bearer]](list)
    for one, other in combinations(people[:_MAX_COMPARED_PEOPLE], 2):
        for short, full in ((one, other), (other, one)):
            if _may_be_short_for(short, full) and not short.differs_from(full):
                possible_owners[short].append(full)
    wives = set(_names_of_wives(story))

    def has_evidence(short: Bearer, full: Bearer) -> bool:
        """Return whether the text gives a reason to take `short` and `full` for one person."""
        if "miss" in short.titles and _may_be_a_sister(short, full, people):
            return False
        if "mrs" in short.titles:
            has_a_husband = not wives.isdisjoint(full.names)
            are_frequent = min(short.mentions, full.mentions) >= _FREQUENT_MENTIONS
            return has_a_husband or (are_frequent and not _has_a_daughter(short, bearers))
        evidence = _summed_links(story, short, full) + _count_answers(all_cues, short, full)
        return evidence >= _MIN_EVIDENCE

    for former_short, former_owners in possible_owners.items():
        # An earlier turn of this loop may have joined any of them to another, so look them up.
        short = bearers[former_short.names[0]]
        distinct = dict.fromkeys(bearers[owner.names[0]] for owner in former_owners)
        owners = [full for full in distinct if full is not short and has_evidence(short, full)]
        if not owners:
            continue
        best, *rivals = sorted(owners, key=lambda owner: -owner.mentions)
        is_clear = all(best.mentions >= _OWNER_LEAD * rival.mentions for rival in rivals)
        if is_clear and not short.differs_from(best):
            join_bearers(bearers, best, short)


def _may_be_short_for(short: Bearer, full: Bearer) -> bool:
    """Return whether `short` has the surname of `full` without a first name, or a nickname of it.

    For "Elizabeth Hale", that holds for "Mrs. Hale", "Hale" and "Lizzy".
    """
    full_names = [name for name in full.names if len(name.words) > 1]
    surnames = {name.words[-1] for name in full_names}
    surnames_of_short = {name.words[-1] for name in short.names if len(name.words) > 1}
    if not surnames_of_short <= surnames:
        return False
    if not surnames_of_short:  # None of its names has both a first name and a surname.
        for name in short.names:
            is_the_surname = len(name.words) == 1 and name.words[0] in surnames
            if name.title == "mrs" and is_the_surname:
                return full.gender == "she" and "miss" not in full.titles
            # "Mr. Hale" was kept apart from a frequent "Mr. John Hale", whose brother he may be.
            if name.title in ("mr", "miss") and any(
                name.shortens(full_name) and full_name.title == name.title
                for full_name in full_names
            ):
                return True
            if not name.title and is_the_surname:
                return True
    nicknames = _possible_first_names(short)
    return any(nicknames & nicknames_of(first_name) for first_name in _possible_first_names(full))


def _possible_first_names(bearer: Bearer) -> set[str]:
    """Return the words that may be first names in a group of one person's names (`bearer`).

    "Ann Hale" and "Ann" give "ann", but "Mr. Hale" gives nothing.
    """
    return {
        name.words[0]
        for name in bearer.names
        if len(name.words) > 1 or (name.words and not name.title)
    }


@cache
def nicknames_of(first_name: str) -> frozenset[str]:
    """Return the usual short forms of a lower-case first name, and made-up ones in "ie" or "y"."""
    listed = _nickname_table().nicknames_of(first_name)
    stems = {first_name[:letters] for letters in _NICKNAME_STEM_LETTERS}
    stems |= {nickname.removesuffix("y") for nickname in listed}
    # A stem may double its last letter, as "rob" does in "robbie".
    stems |= {stem + stem[-1] for stem in stems}
    made_up = {stem + ending for stem in stems for ending in ("ie", "y")}
    return frozenset(listed | made_up) - {first_name}


@cache
def _nickname_table() -> NickNamer:
    """Return the table of English nicknames, which is loaded on the first call."""
    return NickNamer()


def _names_of_wives(story: Story) -> Iterator[Name]:
    """Yield each name that has a husband, as Ann has in "Ann's husband" or in "her husband"."""
    for candidate in story.candidates:
        noun = candidate.last + 2 if story.is_possessor(candidate) else candidate.last + 1
        if story.word(noun) != "husband":
            continue
        if candidate.name:
            yield candidate.name
        elif story.word(candidate.last) == "her":
            for antecedent, probability in candidate.antecedents:
                if antecedent.name and probability > _MIN_WIFE_LINK:
                    yield antecedent.name


def _has_a_daughter(married: Bearer, bearers: dict[Name, Bearer]) -> bool:
    """Return whether any name in `bearers` is a "Miss" with the surname of `married`."""
    surnames = {name.words[-1] for name in married.names if name.words}
    return any(name.title == "miss" and name.words[-1] in surnames for name in bearers)


def _may_be_a_sister(miss: Bearer, full: Bearer, people: Sequence[Bearer]) -> bool:
    """Return whether `miss`, a name such as "Miss Hale", could mean a sister of `full`, "Ann Hale".

    It could if `people` has another often mentioned woman with that surname, such as "Eve Hale".
    Each of them is given as a group of one person's names.
    """
    surnames = {name.words[-1] for name in miss.names if name.words}
    other_women = (
        person
        for person in people
        if person not in (miss, full)
        and person.gender == "she"
        and person.mentions >= _FREQUENT_MENTIONS
    )
    return any(
        len(name.words) > 1 and name.words[-1] in surnames
        for woman in other_women
        for name in woman.names
    )


def _summed_links(story: Story, one: Bearer, other: Bearer) -> float:
    """Return the summed antecedent probabilities between mentions of two groups of names.

    Both directions count: from a name of `one` back to a name of `other`, and the reverse.
    """
    names, other_names = set(one.names), set(other.names)
    return sum(
        probability
        for candidate in story.candidates
        if candidate.name in names or candidate.name in other_names
        for antecedent, probability in candidate.antecedents
        if antecedent.name in (other_names if candidate.name in names else names)
    )


def _count_answers(all_cues: Sequence[Cues], called: Bearer, answering: Bearer) -> int:
    """Return how often a speech addresses `called` by name, and `answering` speaks the next one.

    The next speech must be attributed outright to a name of `answering`, as by "said Ann".
    """
    return sum(
        any(call.name in called.names for call in cues.calls)
        for cues, next_cues in pairwise(all_cues)
        if next_cues.tag and next_cues.tag.name in answering.names
    )
