"""At each place, the forms that the language model expects, and the entities that each may mean.

This file builds the arrays that equations.py works on. Their sizes are N questions, R rows, F noun
forms and L links. After "[Mary]1 met [the miller]2 because" there is one question, with:

    rows        0 a new entity          1 Mary      2 the miller
    noun forms  0 any other word        1 " Mary"   2 " miller"
    links       form 1 to row 1, and form 2 to row 2

Each noun form has a mass for each opening, so " miller" has one for "the miller", one for "a
miller", and so on. The arrays of several questions are joined end to end, without padding.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pipeline.inference.scorer import Question
from pipeline.text.forms import (
    DETERMINERS,
    FORM_WORDS,
    OPENINGS,
    PRONOUNS,
    Pronoun,
    Wording,
    ends_sentence,
    is_content,
    wording_of,
)
from pipeline.text.texts import Text
from pipeline.wordings.aliases import (
    ALIAS_FACTS,
    MATCHES,
    core_tokens_at,
    fact_vector,
    phrase_of,
    wanted_tokens,
)
from pipeline.wordings.discourse import SALIENCE
from pipeline.wordings.entities import (
    AGREEMENT,
    HE,
    IT,
    THEY,
    Agreement,
    EntityTracker,
    LinkArrays,
    read_agreement,
)
from pipeline.wordings.reader import (
    AFTER_THE,
    AT_PLACE,
    THIRD_PERSONS,
    FormReader,
    PlaceProbabilities,
    Tokens,
    WantedTokens,
)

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

_PRONOUN_COLUMNS = [FORM_WORDS.index(pronoun.word) for pronoun in PRONOUNS]
# "That" is mostly no determiner, and "her" is as often an object.
_DETERMINER_SHARES = {"that": 0.2, "her": 0.5}
# [FORM_WORDS, DETERMINERS]: how much of a word's probability is that of each kind of determiner
_AS_DETERMINER = np.array(
    [
        [_DETERMINER_SHARES.get(word, 1) if word in words else 0 for words in DETERMINERS.values()]
        for word in FORM_WORDS
    ]
)
_LEAST_MASS = 2e-5  # a less likely token counts as any other word, which spares most of the work
# A batch is closed once it has more rows or more questions than this.
_ROWS_AT_ONCE = 20_000
_QUESTIONS_AT_ONCE = 200


class CandidateArrays(NamedTuple):
    """The rows, noun forms and links of one or more questions, each of which has one place.

    A field whose name ends in `_place`, `_row` or `_form` holds indices of places, rows or forms.
    """

    rows: np.ndarray  # [R, ROW_FEATURES]
    row_place: np.ndarray  # [R]
    pronoun_mass: np.ndarray  # [N, PRONOUNS]
    forms: np.ndarray  # [F, FORM_FEATURES]
    noun_mass: np.ndarray  # [F, OPENINGS]
    form_place: np.ndarray  # [F]
    links: np.ndarray  # [L, LINK_FEATURES]
    link_row: np.ndarray  # [L]
    link_form: np.ndarray  # [L]
    # The rest describe the wording that a question gives. Without one, they mean nothing.
    observed_pronoun: np.ndarray  # [N]: its index in PRONOUNS, or -1 if it is no pronoun
    observed_form: np.ndarray  # [N]: the noun form with which it starts
    observed_opening: np.ndarray  # [N]: its index in OPENINGS
    matches: np.ndarray  # [R, MATCH_FEATURES]: how it compares with each entity, if no pronoun


class CandidateBatch(NamedTuple):
    """The candidates of several questions, with what is needed to tell them apart again."""

    questions: list[int]  # each question's index
    entities: list[list[int]]  # for each question, the entities of its rows from row 1 on
    candidates: CandidateArrays


class ModelAnswers(NamedTuple):
    """All that the language model has been asked about some texts, and what it answered."""

    reader: FormReader
    agreement: Mapping[Wording, Agreement]
    wanted: Mapping[int, WantedTokens]  # keyed by the text's index
    # Pairs of a (text, place) and the probabilities there, sorted by the former
    probabilities: Iterable[tuple[tuple[int, int], PlaceProbabilities]]


class _NounForms(NamedTuple):
    """The noun forms at one place that start an alias, with their links."""

    prefixes: list[Tokens]  # each form's tokens: as much of an alias as the model has read
    first_tokens: np.ndarray  # [form]: the first of those
    mass: np.ndarray  # [form, OPENINGS]
    links: LinkArrays
    link_form: np.ndarray  # [link]: indices into `prefixes`
    form_words: np.ndarray  # [FORM_WORDS]: their mass, less what goes on to be an alias


def ask_language_model(
    reader: FormReader, texts: Sequence[Text], questions: Sequence[Question]
) -> ModelAnswers:
    """Return a language model's evidence on who is mentioned at the word that each question names.

    That is its next-token probabilities there, and which pronouns fit each noun phrase. The former
    are computed only as the result's `probabilities` is iterated, which can be done once.
    """
    places = sorted({(question.text, question.word) for question in questions})
    wanted = {
        number: wanted_tokens(reader, texts[number], [word for _, word in text_places])
        for number, text_places in groupby(places, lambda place: place[0])
    }
    observed = (wording_of(question.wording) for question in questions if question.wording)
    nouns = noun_wordings(texts[number] for number in wanted)
    nouns |= {wording for wording in observed if not wording.pronoun}
    probabilities = zip(places, reader.expected(texts, places, wanted), strict=True)
    return ModelAnswers(reader, read_agreement(reader, nouns), wanted, probabilities)


def noun_wordings(texts: Iterable[Text]) -> set[Wording]:
    """Return the distinct noun phrases by which the texts mention entities, without pronouns.

    Each is parsed into a `Wording`: its kind of determiner, and its words from there to the head.
    Only the mentions in `text.kept`, which the mention rules did not drop, count.
    """
    wordings = set[Wording]()
    for text in texts:
        words = text.plain_words()
        for mention in text.kept:
            wordings.add(wording_of(words[mention.first : mention.last + 1]))
    return {wording for wording in wordings if not wording.pronoun}


def candidate_batches(
    texts: Sequence[Text], questions: Sequence[Question], answers: ModelAnswers, whole_phrases: bool
) -> Iterator[CandidateBatch]:
    """Yield the features of each question's candidate referents, for many questions at a time.

    A question asks who is mentioned at one word of a text. Each batch has its questions' indices,
    in the order of texts and words, the known entities at each, and their joined feature arrays.
    `answers`, from `ask_language_model`, must cover these questions and the texts' mentions, and
    may cover more. With `whole_phrases`, the question at "her dog" is about the dog, and never its
    owner.
    """
    questions_at: dict[tuple[int, int], list[int]] = {}
    for number, question in enumerate(questions):
        questions_at.setdefault((question.text, question.word), []).append(number)

    numbers: list[int] = []
    entities: list[list[int]] = []
    parts: list[CandidateArrays] = []
    row_count = 0
    for text_number, text_places in groupby(answers.probabilities, lambda pair: pair[0][0]):
        tracker = EntityTracker(texts[text_number], answers.reader, answers.agreement)
        gaps = texts[text_number].gaps()
        for place, probabilities in text_places:
            for number in questions_at.pop(place, ()):
                part = _candidates(
                    tracker, gaps, questions[number], answers, probabilities, whole_phrases
                )
                numbers.append(number)
                entities.append(list(tracker.discourse.rows))
                parts.append(part)
                row_count += len(part.rows)
            is_full = row_count > _ROWS_AT_ONCE or len(parts) > _QUESTIONS_AT_ONCE
            if parts and (is_full or not questions_at):
                yield CandidateBatch(numbers, entities, _concatenated(parts))
                numbers, entities, parts, row_count = [], [], [], 0


def _concatenated(parts: Sequence[CandidateArrays]) -> CandidateArrays:
    """Return one batch of candidate referents' features, joined from `parts` of one mention each.

    Each array is joined end to end. Indices into the arrays are shifted to match, and all floats
    become float32.
    """
    offsets_by_suffix: dict[str, Iterable[int]] = {
        "place": range(len(parts)),
        "row": np.cumsum([0, *(len(part.rows) for part in parts[:-1])]),
        "form": np.cumsum([0, *(len(part.forms) for part in parts[:-1])]),
    }
    fields = []
    for name, arrays in zip(CandidateArrays._fields, zip(*parts, strict=True), strict=True):
        # An index moves up by the number of places, rows or forms in the parts before its own.
        offsets = offsets_by_suffix.get(name.rpartition("_")[2], [0] * len(parts))
        joined = np.concatenate(
            [array + offset for array, offset in zip(arrays, offsets, strict=True)]
        )
        fields.append(joined.astype(np.float32) if joined.dtype.kind == "f" else joined)
    return CandidateArrays(*fields)


def _candidates(
    tracker: EntityTracker,
    gaps: Sequence[str],
    question: Question,
    answers: ModelAnswers,
    probabilities: PlaceProbabilities,
    whole_phrase: bool,
) -> CandidateArrays:
    """Return the features from which to predict who is mentioned at the word `question.word`.

    They describe each candidate referent (a new entity, then the known ones), and each way in which
    the mention may start, such as "she" or "the miller", with the language model's probability of
    it. If the question gives the mention's words, those are compared with each candidate too.
    `tracker`, which holds the entities so far, is first moved on to that word.
    """
    words, place, reader = tracker.discourse.words, question.word, answers.reader
    tracker.read_to(place)
    salience = tracker.discourse.salience(place)
    starts_sentence = ends_sentence(words, place)
    first_tokens = answers.wanted[question.text].first_tokens
    nouns = _noun_forms(tracker, reader, first_tokens, probabilities, starts_sentence)

    # Form 0, "any other word", has what the aliases leave of each opening's mass. An alias that
    # starts with a function word was never part of that mass.
    opening_mass = np.append(probabilities.content[AT_PLACE], nouns.form_words @ _AS_DETERMINER)
    starts_with_content = reader.is_content[nouns.first_tokens]
    other_mass = (opening_mass - nouns.mass[starts_with_content].sum(0)).clip(1e-9)
    forms = _form_features(nouns, other_mass, whole_phrase, starts_sentence)

    wording = wording_of(question.wording) if question.wording else None
    pronoun = pronoun_in_context(wording, words[place + 1 : place + 2])
    form, opening, matches = 0, 0, np.zeros((len(tracker), len(MATCH_FEATURES)))
    if wording and not wording.pronoun:
        form = _longest_form(nouns, core_tokens_at(reader, wording, words, gaps, place).tokens)
        opening = OPENINGS.index(wording.opening)
        agreement = answers.agreement[wording]
        matches = _match_features(tracker, question.wording, wording, agreement, salience)
    return CandidateArrays(
        rows=_row_features(tracker, salience, nouns, whole_phrase),
        row_place=np.zeros(len(tracker), int),
        pronoun_mass=nouns.form_words[None, _PRONOUN_COLUMNS] + 1e-9,
        forms=forms,
        noun_mass=np.vstack([other_mass, nouns.mass]),
        form_place=np.zeros(len(forms), int),
        links=_link_features(salience, nouns.links),
        link_row=nouns.links.rows,
        link_form=1 + nouns.link_form,  # form 0 has no links
        observed_pronoun=np.array([PRONOUNS.index(pronoun) if pronoun else -1]),
        observed_form=np.array([form]),
        observed_opening=np.array([opening]),
        matches=matches,
    )


# The noun forms at one place, and their masses


def _noun_forms(
    tracker: EntityTracker,
    reader: FormReader,
    first_tokens: np.ndarray,
    probabilities: PlaceProbabilities,
    starts_sentence: bool,
) -> _NounForms:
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
    with_determiners = np.outer(after_determiner, form_words @ _AS_DETERMINER)
    is_capital = reader.is_capital[form_tokens]
    mass = np.column_stack([bare * ~is_capital, bare * is_capital, with_determiners])
    return _NounForms(prefixes, form_tokens, mass, links, link_form, form_words)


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


# The features of one question's rows, forms and links


def _row_features(
    tracker: EntityTracker, salience: np.ndarray, nouns: _NounForms, whole_phrase: bool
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
    log_share = np.log(name_mass / (name_mass.sum() + 1e-12) + 1e-3) * has_nouns

    is_new = salience[:, SALIENCE.index("new")]
    new_whole_phrase = is_new if whole_phrase else np.zeros_like(is_new)
    return np.column_stack(
        [salience, tracker.agreement(), is_beside_subject, log_share, new_whole_phrase]
    )


def _form_features(
    nouns: _NounForms, other_mass: np.ndarray, whole_phrase: bool, starts_sentence: bool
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


def _link_features(salience: np.ndarray, links: LinkArrays) -> np.ndarray:
    """Return the features of each link, which pairs a token prefix with an entity it may name.

    They are [link, feature], with the columns LINK_FEATURES: flags such as whether the prefix
    starts a word that headed one of the entity's mentions, the entity's recency and frequency from
    `salience` [entity, feature], and the log of how many of its mentions gave that first token.
    """
    columns = [SALIENCE.index(name) for name in _SALIENCE_OF_LINKS]
    return np.column_stack([links.facts, salience[:, columns][links.rows], np.log(links.uses)])


# The wording that a question gives


def pronoun_in_context(wording: Wording | None, following: Sequence[str]) -> Pronoun | None:
    """Return a parsed mention's pronoun with its person and case, or None if it is no pronoun.

    "Him" gives `Pronoun("him", "he", "object")`. "Her" is the possessor if the `following` words
    start with a content word, and otherwise the object.
    """
    if wording is None or wording.pronoun is None:
        return None
    if wording.pronoun.word == "her" and following and is_content(following[0]):
        return Pronoun("her", "she", "possessor")
    return wording.pronoun


def _longest_form(nouns: _NounForms, tokens: Tokens) -> int:
    """Return which of the token sequences `nouns.prefixes` is the longest prefix of `tokens`.

    They are numbered from 1, and 0 means that none is a prefix.
    """
    lengths = {
        form: len(prefix)
        for form, prefix in enumerate(nouns.prefixes, 1)
        if tokens[: len(prefix)] == prefix
    }
    return max(lengths, key=lambda form: lengths[form], default=0)


def _match_features(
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
