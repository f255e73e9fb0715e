"""Recognising an entity by the words of its earlier mentions.

Before a mention's words are known, this goes by *aliases*: the words and cores of earlier
mentions, as tokens. "The old miller" gives its entity the aliases "old miller", "old", "miller"
and "millers". Mostly the first token is enough to know an alias by. But "Megan" may start with
the function word "Me", and "old man" starts as "old woman" does. There the language model reads
on along a branch, until the alias is told from the others.

Once a mention's words are known, they are compared as a whole `Phrase` with the earlier ones.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pipeline.text.forms import (
    DETERMINERS,
    FORM_WORDS,
    OPENINGS,
    Wording,
    is_content,
    is_coordination,
)
from pipeline.text.spacing import usual_spacing
from pipeline.text.texts import Text
from pipeline.wordings.discourse import Discourse
from pipeline.wordings.reader import (
    FormReader,
    Tokens,
    WantedTokens,
    WordingPrefix,
    blank_before,
    needs_capital,
)

# What can be true of an alias. These names are keys of weights.json.
ALIAS_FACTS = (
    "link",  # true of every alias
    "head",  # it was its mention's head
    "first",  # it started its mention's core
    "core",  # it was that core, or a word of it
    "capital",  # it is one word that had a capital
    "partial",  # its first token is a fragment of fewer than four letters
    "other_number",  # it is the head with an "s" added or taken off
    "other_case",  # its first letter has the other case than in the mention
    *(f"was_{opening}" for opening in OPENINGS),  # it started a core that had this opening
)
_LONGEST_READ_WHOLE = 7  # a mention of more words gives aliases only from its core
_LONGEST_BRANCH = 8  # in tokens
# Each token of a branch costs as much as one of the text, so only the latest wordings of the
# latest entities get branches.
_RECENT_ENTITIES = 6
_WORDINGS_PER_ENTITY = 2


class Alias(NamedTuple):
    """One spelling by which an entity may be mentioned again."""

    tokens: Tokens
    facts: frozenset[str]  # those of ALIAS_FACTS that are true of it


def fact_vector(alias: Alias) -> np.ndarray:
    """Return a 0/1 feature vector of an alias, which is a word or phrase that names an entity.

    It has an entry for each of ALIAS_FACTS, such as whether the alias was its mention's head.
    """
    return np.array([name in alias.facts for name in ALIAS_FACTS], np.float32)


def aliases_of(reader: FormReader, words: Sequence[str], wording: Wording) -> list[Alias]:
    """Return the token sequences (aliases) by which a mention's entity may be named again.

    The mention must be no pronoun. "The old miller" gives "old miller", "old", "miller" and
    "millers". Each text comes in up to four spellings, as " dog", "dog", " Dog" and "Dog" do.
    """
    aliases = []
    for text, text_facts in _alias_texts(words, wording):
        other_case = text[0].swapcase() + text[1:]
        for spelling, case_facts in ((text, set()), (other_case, {"other_case"})):
            if not _may_be_alias(spelling.partition(" ")[0]):
                continue
            for gap in (" ", ""):
                tokens = reader.tokens_of(spelling, gap)
                if not tokens:
                    continue
                facts = {"link", *text_facts, *case_facts}
                if len(reader.spellings[tokens[0]]) < min(4, len(text)):
                    facts.add("partial")
                aliases.append(Alias(tokens, frozenset(facts)))
    return aliases


def _may_be_alias(word: str) -> bool:
    """Return whether an entity may be known by this word. "Will" is a name, and "will" is not."""
    return is_content(word) or (word[:1].isupper() and word.lower() not in FORM_WORDS)


def _alias_texts(words: Sequence[str], wording: Wording) -> Iterator[tuple[str, set[str]]]:
    """Yield each word or phrase (alias) by which a mention's entity may be named again.

    Each comes with the set of ALIAS_FACTS that are true of it. "The old miller" gives "old miller",
    "old", "miller" and "millers", and "miller" comes with {"core", "head"}.
    """
    core, opening_fact = wording.core, f"was_{wording.opening}"
    if len(core) > 1:
        yield _with_spaces(core), {"first", "core", opening_fact}
    for word in filter(_may_be_alias, words if len(words) <= _LONGEST_READ_WHOLE else core):
        facts = set()
        if word[0].isupper():
            facts.add("capital")
        # "John" alone does not mean "Mary and John", so no word there counts as its core.
        if word in core and not is_coordination(wording):
            facts.add("core")
            if word == core[0]:
                facts |= {"first", opening_fact}
            if word == core[-1]:
                facts.add("head")
        yield word, facts
        if "head" in facts and word.islower() and len(word) > 2:
            other_number = word[:-1] if word.endswith("s") else f"{word}s"
            yield other_number, {"other_number"}


def _with_spaces(words: Sequence[str]) -> str:
    """Return the words as one string, with the usual spaces between them."""
    spaces = usual_spacing(words, [0])
    pieces = (f"{word} " if space else word for word, space in zip(words, spaces, strict=True))
    return "".join(pieces).strip()


# Which tokens the language model must be asked about


def wanted_tokens(reader: FormReader, text: Text, places: Sequence[int]) -> WantedTokens:
    """Return the tokens to ask the language model about, to see which entity it would name next.

    They spell words of the text's earlier mentions. The result has those words' first tokens, the
    tokens that can follow each prefix, and the *branches* at each of `places`, which are the sorted
    indices of words where a mention may start. A branch is an ambiguous prefix, such as the "old"
    of "old man" and "old woman", after which the model is asked again. It depends only on the
    mentions before its place.
    """
    discourse, gaps = Discourse(text), text.gaps()
    # The latest noun wordings of each row. Both the rows and their wordings have the latest last.
    recent: dict[int, list[Wording]] = {}
    alias_tokens: set[Tokens] = set()
    branches = {}
    for place in places:
        for row, words, wording in discourse.read_to(place):
            wordings = recent.pop(row, [])
            if not wording.pronoun:
                alias_tokens.update(alias.tokens for alias in aliases_of(reader, words, wording))
                wordings = [*(earlier for earlier in wordings if earlier != wording), wording]
            if wordings:
                recent[row] = wordings[-_WORDINGS_PER_ENTITY:]
        cores = [
            (row, core_tokens_at(reader, wording, discourse.words, gaps, place))
            for row in list(recent)[-_RECENT_ENTITIES:]
            for wording in _with_surnames(recent[row])
        ]
        branches[place] = _branches(reader, cores)

    # The aliases form a trie, in which each prefix leads to the tokens that may follow it.
    trie = defaultdict[Tokens, set[int]](set)
    for tokens in alias_tokens:
        for size in range(1, min(len(tokens), _LONGEST_BRANCH + 1)):
            trie[tokens[:size]].add(tokens[size])
    next_tokens = defaultdict(list, {prefix: sorted(after) for prefix, after in trie.items()})
    first_tokens = np.unique([tokens[0] for tokens in alias_tokens]).astype(int)
    return WantedTokens(first_tokens, next_tokens, branches)


def core_tokens_at(
    reader: FormReader, wording: Wording, words: Sequence[str], gaps: Sequence[str], place: int
) -> WordingPrefix:
    """Return a noun phrase's tokens as they would be spelled at word index `place` of a text.

    Only its core is spelled, which runs from after any determiner to the head. The result also says
    whether a determiner comes first. `words` and `gaps` are the text's.
    """
    core = _with_spaces(wording.core)
    if wording.opening in DETERMINERS:
        return WordingPrefix(True, reader.tokens_of(core, " "))
    if needs_capital(words, gaps, place):
        core = core[0].upper() + core[1:]
    return WordingPrefix(False, reader.tokens_of(core, blank_before(words, gaps, place)))


def _with_surnames(wordings: Sequence[Wording]) -> Iterator[Wording]:
    """Yield each of the parsed noun phrases `wordings`, and a surname after each two-word name.

    So "John Smith" and "the miller" give "John Smith", "Smith" and "the miller".
    """
    for wording in wordings:
        yield wording
        is_name = wording.opening == "capital" and wording.core[-1][:1].isupper()
        if is_name and len(wording.core) == 2:
            yield wording._replace(core=wording.core[-1:])


def _branches(
    reader: FormReader, cores: Sequence[tuple[int, WordingPrefix]]
) -> list[WordingPrefix]:
    """Return the prefixes of `cores` that do not yet tell who is meant, as "old" in "old man".

    The language model is to be asked how these go on. Each of `cores` is an entity's index with the
    tokens of one of its noun phrases, from after any determiner to the head.
    """
    ambiguous = set()
    # A first token such as the "Me" of "Megan" is mostly a function word.
    for _, (after_article, tokens) in cores:
        if len(tokens) > 1 and not reader.is_content[tokens[0]]:
            ambiguous.add(WordingPrefix(after_article, tokens[:1]))
    # Wordings of two entities may start alike, as "old man" and "old woman" do.
    for (row, core), (other_row, other) in combinations(cores, 2):
        if row != other_row and core.after_article == other.after_article and core != other:
            shared = _common_prefix(core.tokens[:_LONGEST_BRANCH], other.tokens)
            if shared:
                ambiguous.add(WordingPrefix(core.after_article, shared))

    # Probabilities are stored by prefix, so each prefix is read only once. The longest branch
    # that has it wins, and among equally long ones the branch without an article.
    kept: list[WordingPrefix] = []
    for branch in sorted(ambiguous, key=lambda branch: (-len(branch.tokens), branch)):
        clashes = (
            other.tokens[: len(branch.tokens)] == branch.tokens
            or (other.tokens[0] == branch.tokens[0] and other.after_article != branch.after_article)
            for other in kept
        )
        if not any(clashes):
            kept.append(branch)
    return kept


def _common_prefix(tokens: Tokens, other: Tokens) -> Tokens:
    """Return the tokens with which both sequences start."""
    size = 0
    while size < min(len(tokens), len(other)) and tokens[size] == other[size]:
        size += 1
    return tokens[:size]


# How a whole noun phrase compares with the earlier ones


class PhraseMatch(NamedTuple):
    """How a noun phrase relates to an earlier one. The fields' names are keys of weights.json."""

    same_phrase: bool  # apart from its determiner
    same_head: bool
    shortens_name: bool  # "John" after "John Smith", or the other way round
    other_number: bool  # "the dogs" after "the dog"
    shares_word: bool  # "the old man" after "the old dog"
    adds_words: bool  # "the old man" after "the man"
    words_clash: bool  # "the old man" after "the young man", or "his car" after "her car"
    is_inside: bool  # "the city of London" after "London"
    contains: bool  # "London" after "the city of London"
    is_owner: bool  # "John's sister" after "John", or the other way round


MATCHES = PhraseMatch._fields


class Phrase(NamedTuple):
    """The parts of a noun phrase that count when it is compared. All words are in lower case."""

    head: str  # empty for a coordination
    others: frozenset[str]  # its content words and names, apart from the head
    owner: str  # the possessive pronoun that opens it, or ""
    is_name: bool
    possessors: frozenset[str]  # the words before a possessive 's


def phrase_of(words: Sequence[str], wording: Wording) -> Phrase:
    """Return a mention's head, other words and possessors, for comparing it with other mentions."""
    head = "" if is_coordination(wording) else wording.core[-1].lower()
    others = frozenset(word.lower() for word in words if _may_be_alias(word)) - {head}
    owner = words[0].lower() if wording.opening == "possessive" else ""
    endings = (index for index, word in enumerate(wording.core) if word in ("'s", "'"))
    possessors = frozenset(word.lower() for word in wording.core[: max(endings, default=0)])
    has_capitals = all(word[:1].isupper() for word in words if word[:1].isalpha())
    is_name = bool(head) and has_capitals and not possessors
    return Phrase(head, others, owner, is_name, possessors)


class PhraseIndex:
    """The noun phrases of a text so far, which can be looked up by any of their words."""

    def __init__(self) -> None:
        self._with_word = defaultdict[str, set[tuple[int, Phrase]]](set)

    def add(self, row: int, phrase: Phrase) -> None:
        """Record that the entity with the index `row` has been mentioned as `phrase`."""
        for word in (phrase.head, *phrase.others):
            self._with_word[_singular(word)].add((row, phrase))

    def matches(self, phrase: Phrase, row_count: int) -> np.ndarray:
        """Return 0/1 features of how `phrase` relates to each entity's most similar earlier phrase.

        They are [`row_count` entities, MATCHES], and say such things as "same head". An entity that
        shares no word with `phrase` has zeros.
        """
        best: dict[int, PhraseMatch] = {}
        for word in filter(None, (phrase.head, *phrase.others)):
            for row, earlier in self._with_word.get(_singular(word), ()):
                match = _compare(phrase, earlier)
                best[row] = max(best.get(row, match), match, key=_likeness)
        features = np.zeros((row_count, len(MATCHES)), np.float32)
        for row, match in best.items():
            features[row] = match
        return features


def _singular(word: str) -> str:
    """Return `word` without a final "s", which is a rough singular."""
    return word.removesuffix("s")


def _compare(phrase: Phrase, earlier: Phrase) -> PhraseMatch:
    """Return flags, such as "same head", for how `phrase` relates to an `earlier` noun phrase.

    The two must share a word.
    """
    adds = bool(phrase.others - earlier.others)
    drops = bool(earlier.others - phrase.others)
    other_owner = bool(phrase.owner and earlier.owner) and phrase.owner != earlier.owner
    words, earlier_words = {phrase.head, *phrase.others}, {earlier.head, *earlier.others}
    both_names = phrase.is_name and earlier.is_name

    same_head = phrase.head == earlier.head
    one_within_other = words < earlier_words or earlier_words < words
    shortens_name = both_names and not same_head and one_within_other
    other_number = not same_head and _singular(phrase.head) == _singular(earlier.head)
    heads_differ = not (same_head or shortens_name or other_number)

    # Where the heads differ, one phrase's head may still be among the other's words.
    is_inside, contains = earlier.head in phrase.others, phrase.head in earlier.others
    head_possesses = earlier.head in phrase.possessors or phrase.head in earlier.possessors
    only_shares_word = heads_differ and not (is_inside or contains)
    modifiers_clash = same_head and ((adds and drops) or other_owner)
    return PhraseMatch(
        same_phrase=same_head and not (adds or drops or other_owner),
        same_head=same_head,
        shortens_name=shortens_name,
        other_number=other_number,
        shares_word=only_shares_word,
        adds_words=same_head and adds and not drops,
        words_clash=modifiers_clash or (both_names and only_shares_word),
        is_inside=heads_differ and is_inside and not head_possesses,
        contains=heads_differ and contains and not head_possesses,
        is_owner=heads_differ and head_possesses,
    )


def _likeness(match: PhraseMatch) -> tuple[bool, ...]:
    """Return a sort key for `match`, which is greater the more alike its two noun phrases are.

    The key is its five flags of likeness, such as `same_head`, and then its negated flags of
    difference, such as `words_clash`. Earlier flags count more.
    """
    return *match[:5], *(not differs for differs in match[5:])
