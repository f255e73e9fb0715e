"""The features that describe one question's rows, noun forms, links and given wording.

candidates.py defines those terms, and gathers the features into arrays.
"""

from collections.abc import Sequence

import numpy as np

from pipeline.text.forms import Wording
from pipeline.wordings.aliases import ALIAS_FACTS, MATCHES, phrase_of
from pipeline.wordings.discourse import SALIENCE
from pipeline.wordings.entities import AGREEMENT, HE, IT, THEY, Agreement, EntityTracker, LinkArrays
from pipeline.wordings.noun_forms import NounForms
from pipeline.wordings.reader import THIRD_PERSONS

# The columns of the feature arrays. Most of their names are keys of weights.json.
ROW_FEATURES = (
    *SALIENCE,
    *AGREEMENT,
    "beside_clause_subject",  # the clause has a subject, and it is another row
    "log_share_of_names",  # its share of the mass that heads and first words of aliases have
    "new_whole_phrase",  # it is the new entity, and the question is about a whole phrase
)
FORM_FEATURES = (
    "always",  # 1
    "known_piece",  # it starts an alias, and so is not "any other word"
    "whole_phrase",  # the question at "her dog" is about the dog, and never its owner
    "sentence_start",
    "log_mass",  # of this form, over all openings
    "log_form_words",  # of all pronouns and determiners at the place
)
_SALIENCE_OF_LINKS = ("log_words_back", "log_count", "same_sentence")  # copied from a link's row
LINK_FEATURES = (*ALIAS_FACTS, *_SALIENCE_OF_LINKS, "log_uses")
MATCH_FEATURES = (
    *MATCHES,
    "other_name",  # the phrase is a name, and the entity has a name but none of its words
    "log_agreement",  # that both are people, both things or both plural
    "is_another",  # from 0 to 1: how clearly the phrase means someone else
)


def row_features(
    tracker: EntityTracker, salience: np.ndarray, nouns: NounForms, whole_phrase: bool
) -> np.ndarray:
    """Return the features of each possible referent of a mention, as [referent, feature].

    Referent 0 is a new entity. The columns are ROW_FEATURES: the given `salience`, such as how
    lately the entity was mentioned, then which pronouns suit it, and a few more, such as how much
    the language model expects its name.
    """
    is_subject = salience[:, SALIENCE.index("clause_subject")]
    is_beside_subject = is_subject.max() - is_subject

    # The model's expectation of an entity's name also hints at whom a pronoun would mean.
    naming_facts = [ALIAS_FACTS.index("head"), ALIAS_FACTS.index("first")]
    link_mass = nouns.mass.sum(1)[nouns.link_form] * nouns.links.facts[:, naming_facts].any(1)
    name_mass = np.bincount(nouns.links.rows, link_mass, len(tracker))
    has_nouns = tracker.noun_counts[: len(tracker)] > 0
    share = name_mass / (name_mass.sum() + 1e-12)  # The sum is zero if no name is expected.
    # The floor keeps the log finite. An entity that only pronouns have meant has no name to expect,
    # so it gets a neutral 0.
    log_share = np.where(has_nouns, np.log(share + 1e-3), 0)

    is_new = salience[:, SALIENCE.index("new")]
    new_whole_phrase = is_new if whole_phrase else np.zeros_like(is_new)
    return np.column_stack(
        [salience, tracker.agreement(), is_beside_subject, log_share, new_whole_phrase]
    )


def form_features(
    nouns: NounForms, other_mass: np.ndarray, whole_phrase: bool, starts_sentence: bool
) -> np.ndarray:
    """Return the features of each way to start a noun phrase (form), as [form, feature].

    The columns are FORM_FEATURES, such as the form's scaled log probability and the two flags that
    are given. Form 0 is any word that names no known entity, and `other_mass` is its probability
    with each kind of determiner or none. The other forms are `nouns.prefixes`, which are the first
    tokens of words from earlier mentions.
    """
    is_alias = np.arange(1 + len(nouns.prefixes)) > 0
    # The masses are divided by their usual values, which makes their weights easier to fit.
    log_mass = np.log(np.append(other_mass.sum() / 0.3, nouns.mass.sum(1) / 0.01) + 1e-4)
    log_form_words = np.log(nouns.form_words.sum() / 0.3 + 1e-3)
    columns = (1, is_alias, whole_phrase, starts_sentence, log_mass, log_form_words)
    return np.column_stack(np.broadcast_arrays(*columns)).astype(float)


def link_features(salience: np.ndarray, links: LinkArrays) -> np.ndarray:
    """Return the features of each link, which pairs a token prefix with an entity it may name.

    They are [link, feature], with the columns LINK_FEATURES: flags such as whether the prefix
    starts a word that headed one of the entity's mentions, the entity's recency and frequency from
    `salience` [entity, feature], and the log of how many of its mentions gave that first token.
    """
    columns = [SALIENCE.index(name) for name in _SALIENCE_OF_LINKS]
    return np.column_stack([links.facts, salience[:, columns][links.rows], np.log(links.uses)])


def match_features(
    tracker: EntityTracker,
    words: Sequence[str],
    wording: Wording,
    agreement: Agreement,
    salience: np.ndarray,
) -> np.ndarray:
    """Return features of how well a noun phrase matches each entity's earlier noun phrases.

    They are [entity, feature], and entity 0 is a new one. The columns, MATCH_FEATURES, cover shared
    words, agreement and signs that someone else is meant. The phrase has the `words`, their parse
    `wording`, and the gender and fitting pronouns in `agreement`. `salience` [entity, feature] says
    such things as how lately each entity was mentioned.
    """
    phrase = phrase_of(words, wording)
    matches = tracker.phrases.matches(phrase, len(tracker))
    columns = np.column_stack([matches, tracker.agreement(), salience]).T
    features = dict(zip((*MATCHES, *AGREEMENT, *SALIENCE), columns, strict=True))  # each is [row]

    # The phrase and the entity should be of one kind: a person, a thing, or several.
    #     P(same kind) = the sum over kinds of P(kind | entity) P(kind | phrase)
    same_kind = sum(
        np.exp(features[f"fits_{THIRD_PERSONS[kind]}"] + agreement.fits[kind])
        for kind in (HE, IT, THEY)  # the fit of "he" is that of any person
    )
    log_agreement = np.log(same_kind).clip(max=0) * features["noun"]
    other_name = ~matches.any(1) * features["name"] if phrase.is_name else np.zeros(len(tracker))

    ruled_out = np.column_stack([features[f"is_not_{person}"] for person in THIRD_PERSONS])
    no_pronoun_fits_both = np.maximum(ruled_out, agreement.ruled_out).min(1) * features["noun"]
    signs_of_another = [
        no_pronoun_fits_both,
        features["words_clash"],
        features["is_owner"],
        features["is_inside"] * features["animate"],  # a thing may be "the city of London"
    ]
    is_another = np.max(signs_of_another, axis=0)
    if wording.opening == "indefinite":
        # "A doctor" is no known entity, unless it describes one, as after "Mary is" or "Mary,".
        is_described = features["copula_subject"] + features["before_comma"] > 0
        is_another = np.maximum(is_another, ~is_described * (1 - features["new"]))
    else:
        is_another *= 1 - features["same_phrase"]
    return np.column_stack([matches, other_name, log_agreement, is_another])
