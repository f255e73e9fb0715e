"""The noun forms at one place, and how much of the language model's probability each has.

A *noun form* is a run of tokens with which an earlier mention's noun or name starts, such as
" miller". Its *mass* is its probability, and its *links* lead to the entities that it may name.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.text.forms import DETERMINERS, FORM_WORDS
from pipeline.wordings.aliases import fact_vector
from pipeline.wordings.entities import EntityTracker, LinkArrays
from pipeline.wordings.reader import AFTER_THE, FormReader, PlaceProbabilities, Tokens

# "That" is mostly no determiner, and "her" is as often an object.
_DETERMINER_SHARES = {"that": 0.2, "her": 0.5}
# [FORM_WORDS, DETERMINERS]: how much of a word's probability is that of each kind of determiner
AS_DETERMINER = np.array(
    [
        [_DETERMINER_SHARES.get(word, 1) if word in words else 0 for words in DETERMINERS.values()]
        for word in FORM_WORDS
    ]
)
_LEAST_MASS = 2e-5  # a less likely token counts as any other word, which spares most of the work


class NounForms(NamedTuple):
    """The noun forms at one place that start an alias, with their links."""

    prefixes: list[Tokens]  # each form's tokens: as much of an alias as the model has read
    first_tokens: np.ndarray  # [form]: the first of those
    mass: np.ndarray  # [form, OPENINGS]
    links: LinkArrays
    link_form: np.ndarray  # [link]: indices into `prefixes`
    form_words: np.ndarray  # [FORM_WORDS]: their mass, less what goes on to be an alias


def noun_forms(
    tracker: EntityTracker,
    reader: FormReader,
    first_tokens: np.ndarray,
    probabilities: PlaceProbabilities,
    starts_sentence: bool,
) -> NounForms:
    """Return the likely ways (noun forms) to start a mention with words of an earlier one.

    Each is a prefix of such words in tokens, as " miller" is after an earlier "the miller". It
    comes with its probability after each kind of determiner or none, and with the entities in
    `tracker` that it may name. `probabilities` are the language model's at the mention's start, and
    `first_tokens` are the sorted ids that the columns of `probabilities.first_tokens` are for.
    """
    share_of, links, link_form = _likely_links(tracker, first_tokens, probabilities)
    prefixes = list(share_of)
    form_tokens = np.zeros(len(prefixes), int)  # each one's first
    form_tokens[link_form] = links.tokens
    shares = np.array(list(share_of.values())).clip(0)
    for form in np.flatnonzero(~reader.is_content[form_tokens]):
        if not _is_alias_and_no_function_word(prefixes[form], tracker, reader, starts_sentence):
            shares[form] = 0
    # Each is [form]: its probability at the place itself, and after "the".
    bare, after_the = probabilities.first_tokens[:, first_tokens.searchsorted(form_tokens)] * shares

    # What goes on from "Me" to "Megan" is taken from the pronoun "me".
    form_words = probabilities.form_words.copy()
    is_form_word = reader.form_word[form_tokens] >= 0
    np.subtract.at(form_words, reader.form_word[form_tokens[is_form_word]], bare[is_form_word])
    form_words = form_words.clip(0)

    # Every determiner is taken to go on as "the" does, with a content word:
    #     mass(form, determiner) = P(determiner) P(form | "the") / P(a content word | "the")
    after_determiner = after_the / max(probabilities.content[AFTER_THE].sum(), 0.3)
    with_determiners = np.outer(after_determiner, form_words @ AS_DETERMINER)
    is_capital = reader.is_capital[form_tokens]
    mass = np.column_stack([bare * ~is_capital, bare * is_capital, with_determiners])
    return NounForms(prefixes, form_tokens, mass, links, link_form, form_words)


def _likely_links(
    tracker: EntityTracker, first_tokens: np.ndarray, probabilities: PlaceProbabilities
) -> tuple[dict[Tokens, float], LinkArrays, np.ndarray]:
    """Return the token prefixes that may start to name a known entity next, and whom each names.

    The first result maps each prefix, such as the tokens of " old man", to the share that it gets
    of its first token's probability. The second lists the pairs of a prefix and an entity (links),
    and the third gives each link's prefix as an index into that map. Links whose first token is
    very unlikely are left out. `first_tokens` are the sorted ids that the columns of
    `probabilities.first_tokens` are for.
    """
    links = tracker.links()
    bare, after_the = probabilities.first_tokens[:, first_tokens.searchsorted(links.tokens)]
    is_likely = bare + after_the * probabilities.form_words.sum() > _LEAST_MASS
    starts_of_branches = [prefix[0] for prefix in probabilities.next_tokens]
    has_branch = np.isin(links.tokens, starts_of_branches)

    # Without a branch, a form is one token and has all its mass. A long text has thousands of
    # these links at every place, so they stay in arrays.
    plain = LinkArrays(*(array[is_likely & ~has_branch] for array in links))
    share_of: dict[Tokens, float] = dict.fromkeys(zip(plain.tokens.tolist()), 1.0)
    _, first_link, distinct = np.unique(plain.tokens, return_index=True, return_inverse=True)
    plain_forms = first_link.argsort().argsort()[distinct]  # in the order of their first links

    # With one, the token's aliases are divided among the forms that the branch tells apart.
    facts_of: dict[tuple[Tokens, int], np.ndarray] = {}  # by the form's tokens and the row
    for token in np.unique(links.tokens[is_likely & has_branch]).tolist():
        for row, alias in tracker.aliases[token]:
            prefix = _prefix_read(alias.tokens, probabilities)
            if len(prefix) > 1:  # the form is more than the fragment that its first token was
                alias = alias._replace(facts=alias.facts - {"partial"})
            facts_of[prefix, row] = np.maximum(facts_of.get((prefix, row), 0), fact_vector(alias))
    if not facts_of:
        return share_of, plain, plain_forms
    branch_shares = _shares_of_first_token([prefix for prefix, _ in facts_of], probabilities)
    form_of_prefix = {prefix: form for form, prefix in enumerate(branch_shares, len(share_of))}
    branching = LinkArrays(
        tokens=np.array([prefix[0] for prefix, _ in facts_of]),
        rows=np.array([row for _, row in facts_of]),
        facts=np.array(list(facts_of.values()), np.float32),
        uses=np.array([tracker.link_uses[prefix[0], row] for prefix, row in facts_of]),
    )
    return (
        share_of | branch_shares,
        LinkArrays(*map(np.concatenate, zip(plain, branching, strict=True))),
        np.append(plain_forms, [form_of_prefix[prefix] for prefix, _ in facts_of]),
    )


def _prefix_read(tokens: Tokens, probabilities: PlaceProbabilities) -> Tokens:
    """Return the longest prefix of `tokens` that the language model has scored, one token at least.

    Each token after the first must have its probability in `probabilities.next_tokens`.
    """
    size = 1
    while size < len(tokens) and tokens[size] in probabilities.next_tokens.get(tokens[:size], ()):
        size += 1
    return tokens[:size]


def _shares_of_first_token(
    prefixes: Sequence[Tokens], probabilities: PlaceProbabilities
) -> dict[Tokens, float]:
    """Return, for each distinct prefix, the share of its first token's probability that it gets.

    A prefix gives up what its longer prefixes get, so that nothing is counted twice. If " man"
    follows " old" with probability 0.3, then " old man" gets 0.3, and " old" keeps 0.7.
    """
    shares = {prefix: _probability_after_first(prefix, probabilities) for prefix in prefixes}
    for prefix in sorted(shares, key=len):
        for size in reversed(range(1, len(prefix))):
            if prefix[:size] in shares:
                shares[prefix[:size]] -= _probability_after_first(prefix, probabilities)
                break
    return shares


def _probability_after_first(prefix: Tokens, probabilities: PlaceProbabilities) -> float:
    """Return the probability of the rest of `prefix` given its first token, or 1 for no rest."""
    probability = 1.0
    for size in range(1, len(prefix)):
        probability *= probabilities.next_tokens[prefix[:size]][prefix[size]]
    return probability


def _is_alias_and_no_function_word(
    prefix: Tokens, tracker: EntityTracker, reader: FormReader, starts_sentence: bool
) -> bool:
    """Return whether the tokens `prefix`, which start like a function word, may name an entity.

    Several tokens may, as "Me" + "gan" do. A single token needs a capital. At a sentence's start,
    where any word has one, it must also be the whole of a word by which an entity in `tracker` is
    known, as "Will" may be.
    """
    if len(prefix) > 1:
        return True
    is_whole_alias = any(alias.tokens == prefix for _, alias in tracker.aliases[prefix[0]])
    return bool(reader.is_capital[prefix[0]]) and (is_whole_alias or not starts_sentence)


def longest_form(nouns: NounForms, tokens: Tokens) -> int:
    """Return which of the token sequences `nouns.prefixes` is the longest prefix of `tokens`.

    They are numbered from 1, and 0 means that none is a prefix.
    """
    lengths = {
        form: len(prefix)
        for form, prefix in enumerate(nouns.prefixes, 1)
        if tokens[: len(prefix)] == prefix
    }
    return max(lengths, key=lambda form: lengths[form], default=0)
