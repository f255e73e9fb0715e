"""All that a resolver finds in a document: its entities, and who says what.

The network only gives probabilities, the offers of linking.py. A resolver that a user has trained
decides on entities in that file, and those that ship decide in the folder book/. This file gives
the results of both one form.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.coref.book.corrections import NARRATOR, NameRow
from pipeline.coref.book.decide import DecidedStory, decide
from pipeline.coref.book.story import Candidate, Entity
from pipeline.coref.linking import Cluster, Offer, calibrated, link
from pipeline.coref.names import Name
from pipeline.coref.resolver import ResolverSettings
from pipeline.text.document import Document

_FEWEST_STORIES = 3  # A person is taken to recur only in a collection of at least this many.
_UNCALIBRATED = [1, 0]  # This slope and intercept leave a confidence as it is.


class Quotation(NamedTuple):
    """A stretch of speech, with who says it to whom. None stands for nobody who is known."""

    first: int  # the position of its first word in the document
    last: int  # the position of its last word, which is included
    speaker: int | None  # an index into the clusters of its Findings
    addressee: int | None  # an index into the same clusters
    confidence: float  # the probability that the speaker is right


class Findings(NamedTuple):
    """The entities and quotations of one document.

    The first five fields have an entry per entity, and in the first three that entry lists the
    entity's mentions. Only a resolver that reads books fills the fields that have defaults.
    """

    clusters: list[Cluster]  # each mention's first and last word
    confidence: list[list[float]]  # the probability that it is a mention, in the right entity
    bases: Sequence[list[str]] = ()  # what each mention was decided on, such as "name" or "speaker"
    types: Sequence[str] = ()  # each entity's type, such as "person"
    labels: Sequence[str | None] = ()  # what it is called, or None if its wordings decide that
    quotations: Sequence[Quotation] = ()
    story_starts: Sequence[int] = (0,)  # the position of the first word of each story


def findings_of(
    settings: ResolverSettings,
    document: Document,
    offers: Sequence[Offer],
    rows: Sequence[NameRow] = (),
) -> Findings:
    """Return the entities and quotations that a resolver decides on for a document.

    `offers` are its network's mention and antecedent probabilities for each span. `rows` are the
    user's corrections of names, which only a resolver that reads books applies.
    """
    if settings.reads_books:
        return _book_findings(settings, decide(document, offers, rows))
    links = link(settings, document, offers)
    confidence_of = dict(zip(links.spans, links.confidence, strict=True))
    clusters = links.clusters()
    return Findings(clusters, [[confidence_of[span] for span in cluster] for cluster in clusters])


def _book_findings(settings: ResolverSettings, decided: Sequence[DecidedStory]) -> Findings:
    """Return the entities and quotations of a document's stories, with calibrated confidence.

    `decided` has each story, such as a novel or one tale, with its mentions resolved and with each
    speech's speaker and addressee.
    """
    shared_keys = _keys_across_stories(decided)
    mentions_by_key = _mentions_by_entity(decided, shared_keys, settings.singletons)
    index_of_key = {key: index for index, key in enumerate(mentions_by_key)}
    entities = list(mentions_by_key.values())

    def cluster_index(entity: Entity | None) -> int | None:
        """Return the index of the entity's cluster, or None if it has none."""
        return index_of_key.get(shared_keys.get(entity, entity)) if entity else None

    speeches = [speech for story, _ in decided for speech in story.speeches]
    all_parties = [parties for _, story_parties in decided for parties in story_parties]
    speaker_confidences = _calibrated_by_basis(
        settings, ["quotation"] * len(all_parties), [parties.p_speaker for parties in all_parties]
    )
    quotations = []
    for speech, parties, confidence in zip(speeches, all_parties, speaker_confidences, strict=True):
        speaker, addressee = cluster_index(parties.speaker), cluster_index(parties.addressee)
        quotations.append(Quotation(speech.first, speech.last, speaker, addressee, confidence))

    bases = [[_calibration_basis(mention) for mention in mentions] for mentions in entities]
    confidences = [
        _calibrated_by_basis(settings, entity_bases, [mention.confidence for mention in mentions])
        for entity_bases, mentions in zip(bases, entities, strict=True)
    ]
    return Findings(
        clusters=[[(mention.first, mention.last) for mention in mentions] for mentions in entities],
        confidence=confidences,
        bases=bases,
        types=[_entity_type(mentions) for mentions in entities],
        labels=[_entity_label(mentions) for mentions in entities],
        quotations=quotations,
        story_starts=[story.start for story, _ in decided],
    )


def _keys_across_stories(decided: Sequence[DecidedStory]) -> dict[Entity, Hashable]:
    """Return a key for each named entity, which is the same for one person in several stories.

    Each story has entities of its own. They share a key only if they have a name that is in most
    stories, as a detective's is. With too few stories to tell, the result is empty.
    """
    if len(decided) < _FEWEST_STORIES:
        return {}
    casts = [
        {
            mention.entity: mention.entity.bearer.names
            for mention in story.candidates
            if mention.entity and mention.entity.bearer
        }
        for story, _ in decided
    ]
    story_counts = Counter(name for cast in casts for names in cast.values() for name in names)
    keys: dict[Entity, Hashable] = {}
    key_of_name: dict[Name, Entity] = {}
    for cast in casts:
        for entity, names in cast.items():
            # A name without words, such as "the Colonel", may be anyone's in another story.
            recurring = [
                name for name in names if name.words and story_counts[name] > len(decided) / 2
            ]
            key = next((key_of_name[name] for name in recurring if name in key_of_name), entity)
            keys[entity] = key
            for name in recurring:
                key_of_name.setdefault(name, key)
    return keys


def _mentions_by_entity(
    decided: Sequence[DecidedStory], shared_keys: Mapping[Entity, Hashable], singletons: bool
) -> dict[Hashable, list[Candidate]]:
    """Return the mentions of each entity that is reported, in the order of the text.

    An entity's key is the one in `shared_keys`, or else the entity itself. An entity with only one
    mention is reported if it speaks, or if `singletons` is true and that is a likely mention.
    """
    mentions_by_key = defaultdict[Hashable, list[Candidate]](list)
    for story, _ in decided:
        for mention in sorted(story.candidates, key=lambda span: (span.first, span.last)):
            if mention.entity:
                mentions_by_key[shared_keys.get(mention.entity, mention.entity)].append(mention)
    speaker_keys = {
        shared_keys.get(parties.speaker, parties.speaker)
        for _, story_parties in decided
        for parties in story_parties
        if parties.speaker
    }
    return {
        key: mentions
        for key, mentions in mentions_by_key.items()
        if len(mentions) > 1 or key in speaker_keys or (singletons and mentions[0].is_likely)
    }


def _calibrated_by_basis(
    settings: ResolverSettings, bases: Sequence[str], confidences: Sequence[float]
) -> list[float]:
    """Return each confidence after Platt scaling with the parameters for its kind of decision.

    `bases` gives each one's kind, such as "name" or "speaker". A kind for which `settings` has no
    parameters is not scaled.
    """
    lines = [settings.book_calibration.get(basis, _UNCALIBRATED) for basis in bases]
    slopes_and_intercepts = np.reshape(lines, (-1, 2)).T  # [2, decisions]
    return calibrated(np.array(confidences), slopes_and_intercepts).tolist()


def _calibration_basis(mention: Candidate) -> str:
    """Return the kind of evidence that decided the mention's entity, such as "name" or "pronoun".

    It is "unnamed person" for any mention of a person without a name. Such a person is often a
    split-off part of a named one, and so is calibrated apart.
    """
    entity = mention.entity
    if entity and entity.is_person and not entity.is_known:
        return "unnamed person"
    return mention.basis


def _entity_type(mentions: Sequence[Candidate]) -> str:
    """Return "person" for a named or narrating person, or else the mentions' commonest type."""
    entity = mentions[0].entity
    if entity and entity.is_known and entity.is_person:
        return "person"
    return Counter(mention.type for mention in mentions).most_common(1)[0][0]


def _entity_label(mentions: Sequence[Candidate]) -> str | None:
    """Return the user's name for the mentions' entity, or None if the user has given none.

    A narrator who has no name at all gets "narrator".
    """
    entity = mentions[0].entity
    assert entity
    if entity.label:
        return entity.label
    return NARRATOR if entity.is_narrator and not entity.bearer else None
