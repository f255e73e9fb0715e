"""All that a resolver finds in a document: its entities, and who says what."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.coref.book.corrections import NARRATOR, NameRow
from pipeline.coref.book.decide import DecidedStory, decide
from pipeline.coref.book.story import Candidate, Entity
from pipeline.coref.linking import Cluster, Offer, calibrated, link
from pipeline.coref.names import Name
from pipeline.coref.resolver import ResolverSettings
from pipeline.text.document import Document

_FEWEST_STORIES = 3  # a person is taken to recur only in a collection of at least this many


class Quotation(NamedTuple):
    first: int
    last: int
    speaker: int | None  # a place among the clusters
    addressee: int | None
    confidence: float  # in the speaker


class Findings(NamedTuple):
    """The first five have an entry per entity, in which the first three list its mentions."""

    clusters: list[Cluster]
    confidence: list[list[float]]
    bases: Sequence[list[str]] = ()  # on which each mention was decided
    types: Sequence[str] = ()
    labels: Sequence[str | None] = ()  # what it is called, where its wordings do not decide that
    quotations: Sequence[Quotation] = ()
    story_starts: Sequence[int] = (0,)


def findings_of(
    settings: ResolverSettings,
    document: Document,
    offers: Sequence[Offer],
    rows: Sequence[NameRow] = (),
) -> Findings:
    """Return what a resolver with these `settings` makes of its offers, and of the user's names."""
    if settings.reads_books:
        return _of_a_book(settings, decide(document, offers, rows))
    links = link(settings, document, offers)
    confidence, clusters = dict(zip(links.spans, links.confidence, strict=True)), links.clusters()
    return Findings(clusters, [[confidence[span] for span in own] for own in clusters])


def _of_a_book(settings: ResolverSettings, decided: Sequence[DecidedStory]) -> Findings:
    key_of = _keys_across_stories(decided)
    members = defaultdict[Hashable, list[Candidate]](list)
    for story, _ in decided:
        for candidate in sorted(story.candidates, key=lambda each: (each.first, each.last)):
            if candidate.entity:
                members[key_of.get(candidate.entity, candidate.entity)].append(candidate)
    speaking = {key_of.get(x, x) for _, own in decided for each in own if (x := each.speaker)}
    kept = {
        key: own
        for key, own in members.items()
        if len(own) > 1 or key in speaking or (settings.singletons and own[0].is_likely)
    }
    places = {key: place for place, key in enumerate(kept)}

    def place_of(entity: Entity | None) -> int | None:
        return places.get(key_of.get(entity, entity)) if entity else None

    def sure(bases: Sequence[str], confidence: Sequence[float]) -> list[float]:
        """Return each confidence as calibrated for its basis."""
        lines = np.reshape([settings.book_calibration.get(each, [1, 0]) for each in bases], (-1, 2))
        return calibrated(np.array(confidence), lines.T).tolist()

    speeches = [speech for story, _ in decided for speech in story.speeches]
    parties = [each for _, own in decided for each in own]
    of_speakers = sure(["quotation"] * len(parties), [each.p_speaker for each in parties])
    quotations = [
        Quotation(*speech[:2], place_of(own.speaker), place_of(own.addressee), confidence)
        for speech, own, confidence in zip(speeches, parties, of_speakers, strict=True)
    ]
    bases = [list(map(_basis, own)) for own in kept.values()]
    raw = [[each.confidence for each in own] for own in kept.values()]
    return Findings(
        clusters=[[(each.first, each.last) for each in own] for own in kept.values()],
        confidence=list(map(sure, bases, raw)),
        bases=bases,
        types=list(map(_type_of, kept.values())),
        labels=list(map(_label_of, kept.values())),
        quotations=quotations,
        story_starts=[story.start for story, _ in decided],
    )


def _keys_across_stories(decided: Sequence[DecidedStory]) -> dict[Entity, Hashable]:
    """Return one key for the entities of someone who is in most stories, as a detective is."""
    if len(decided) < _FEWEST_STORIES:
        return {}
    casts = [
        {x.entity: x.entity.bearer.names for x in story.candidates if x.entity and x.entity.bearer}
        for story, _ in decided
    ]
    stories = Counter(name for cast in casts for names in cast.values() for name in names)
    keys: dict[Entity, Hashable] = {}
    key_of_name: dict[Name, Entity] = {}
    for cast in casts:
        for entity, names in cast.items():
            usual = [name for name in names if name.words and stories[name] > len(decided) / 2]
            key = next((key_of_name[name] for name in usual if name in key_of_name), entity)
            keys[entity], key_of_name = key, dict.fromkeys(usual, key) | key_of_name
    return keys


def _basis(mention: Candidate) -> str:
    """Return its basis. A person without a name is often a part of a named one, and so differs."""
    is_unnamed = mention.entity and mention.entity.is_person and not mention.entity.is_known
    return "unnamed person" if is_unnamed else mention.basis


def _type_of(mentions: Sequence[Candidate]) -> str:
    entity = mentions[0].entity
    if entity and entity.is_known and entity.is_person:
        return "person"
    return Counter(each.type for each in mentions).most_common(1)[0][0]


def _label_of(mentions: Sequence[Candidate]) -> str | None:
    entity = mentions[0].entity
    assert entity
    return entity.label or (NARRATOR if entity.is_narrator and not entity.bearer else None)
