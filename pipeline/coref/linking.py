"""From the network's probabilities to entities, in time that is linear in the text.

First the network reads the text passage by passage, and makes an *offer* for each span that it
keeps: how likely the span is to be a mention, and to refer back to each of some earlier spans.
Then each span gets one *link*, to its antecedent or to none. The spans that links connect are a
*cluster*, which holds the mentions of one entity.

A span's *index* is its rank among all kept spans of the document, from 0. While links are being
decided, an entity goes by the index of its first span.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor

from pipeline.coref.bearers import Bearer, one_bearer_each, with_short_names_joined
from pipeline.coref.names import Name, name_of
from pipeline.coref.resolver import PassageScores, Resolver, ResolverSettings
from pipeline.coref.spans import Spans
from pipeline.text.document import Document, Mention
from pipeline.text.forms import PRONOUNS

Cluster = list[tuple[int, int]]  # the first and last word of each mention of one entity

_NONE = -1  # This index stands for having no antecedent, and so for starting a new entity.
_GENDER_OF_PRONOUN = {
    pronoun.word: pronoun.person for pronoun in PRONOUNS if pronoun.person in ("he", "she")
}
_HIGHEST_CONFIDENCE = 1 - 1e-6  # A confidence is held below 1, so that its log odds are finite.
# Offers leave out antecedents this unlikely, since those of a novel would otherwise take 100 MB.
_NEGLIGIBLE_PROBABILITY = 1e-4


class Offer(NamedTuple):
    """The network's probabilities for one span, before anything is decided.

    `p_none` has been weighted by the resolver's reluctance to link, so it and the probabilities of
    the antecedents need not sum to 1.
    """

    span: tuple[int, int]  # its first and last word
    p_mention: float  # the probability that it is a mention
    p_none: float  # the probability that it has no antecedent
    antecedents: list[tuple[int, float]]  # each one's index and probability, best rough score first
    type: str = ""  # such as "person"; empty if the resolver has learned no types


@dataclass
class Links:
    """The decided links of a document. Each list has an entry for each span that was kept."""

    singletons: bool  # whether an entity may have only one mention
    spans: list[tuple[int, int]] = field(default_factory=list)  # its first and last word
    is_mention: list[bool] = field(default_factory=list)  # by its own score, linked or not
    antecedent: list[int] = field(default_factory=list)  # an index into these lists, or -1 for none
    runner_up: list[int] = field(default_factory=list)  # its antecedent in the next best entity
    # The best entity leads the next by this many nats, or by infinity if there is no other.
    margin: list[float] = field(default_factory=list)
    # This is the probability that the span is a mention and is rightly linked.
    confidence: list[float] = field(default_factory=list)

    def clusters(self) -> list[Cluster]:
        """Return each entity's mentions as (first word, last word), in the order of the text.

        A span that is linked to no other is an entity only if `singletons` is true, and the span is
        likely to be a mention.
        """
        entity_of: list[int] = []
        clusters: dict[int, Cluster] = {}
        for index, (span, antecedent) in enumerate(zip(self.spans, self.antecedent, strict=True)):
            entity = index if antecedent == _NONE else entity_of[antecedent]
            entity_of.append(entity)
            clusters.setdefault(entity, []).append(span)
        return [
            cluster
            for first_index, cluster in clusters.items()
            if len(cluster) > 1 or (self.singletons and self.is_mention[first_index])
        ]

    def alternatives(self, count: int) -> Iterator[tuple[float, list[Cluster]]]:
        """Yield up to `count` pairs of a relative log-probability and a clustering, best first.

        The first is `clusters()`, at 0. Each other one gives a single mention its second best
        antecedent, as in Ji et al. (2017).
        """
        yield 0.0, self.clusters()
        closest_first = sorted(range(len(self.spans)), key=self.margin.__getitem__)
        for index in closest_first[: count - 1]:
            if math.isfinite(self.margin[index]):
                antecedents = list(self.antecedent)
                antecedents[index] = self.runner_up[index]
                yield -self.margin[index], replace(self, antecedent=antecedents).clusters()


# Reading the network's offers


@torch.inference_mode()
def read_offers(resolver: Resolver, document: Document, states: Iterable[Tensor]) -> list[Offer]:
    """Run the network over a document, and return an `Offer` per candidate mention, in order.

    An offer has the span's probabilities of being a mention and of each possible antecedent.
    `states` gives the encoder's word vectors in chunks [words, width] of any length.
    """
    gatherer = _OfferGatherer(resolver.eval())
    for passage in resolver.passages(document, states):
        gatherer.add_passage(resolver(passage, gatherer.remembered))
    return gatherer.offers


class _OfferGatherer:
    """Gathers the offers of each passage, and picks the spans that the next may refer back to."""

    def __init__(self, resolver: Resolver) -> None:
        self.offers: list[Offer] = []
        self.remembered: Spans | None = None
        self._remembered_indices: list[int] = []
        self._resolver = resolver
        # Its links are provisional, and only tell which entities are worth remembering.
        self._linker = _Linker(resolver.settings.singletons)
        self._entity_sizes: Counter[int] = Counter()

    def add_passage(self, scores: PassageScores) -> None:
        """Append the mention and antecedent probabilities of the next passage's spans to `offers`.

        Then set `remembered` to the spans so far that the following passage may take as
        antecedents.
        """
        spans, first_index = scores.spans, len(self.offers)
        # The network numbers only the known spans. This gives each one's index in the document.
        known_indices = [*self._remembered_indices, *range(first_index, first_index + len(spans))]
        probabilities = scores.antecedents.log_probs.double().exp()  # [M, 1 + K]
        probabilities[:, 0] *= self._resolver.reluctance.exp()
        for first, last, p_mention, entity_type, picked, (p_none, *p_picked) in zip(
            spans.first.tolist(),
            spans.last.tolist(),
            spans.score.sigmoid().tolist(),
            self._resolver.types_of(spans),
            scores.antecedents.places.tolist(),
            probabilities.tolist(),
            strict=True,
        ):
            antecedents = [
                (known_indices[row], probability)
                for row, probability in zip(picked, p_picked, strict=True)
                if probability > _NEGLIGIBLE_PROBABILITY
            ]
            offer = Offer((first, last), p_mention, p_none, antecedents, entity_type)
            self.offers.append(offer)
            self._linker.decide(offer)
        self._entity_sizes.update(self._linker.entity_of[first_index:])
        self._remember(scores.known, known_indices)

    def _remember(self, known: Spans, known_indices: list[int]) -> None:
        """Set `remembered` to those `known` spans that the next passage may take as antecedents.

        They are the latest `memory` spans, and at most as many older ones. The older ones are the
        commonest entities' latest mentions in each spelling, without pronouns. So a main character
        can be found again after a long absence. `known_indices` has each known span's index among
        all spans of the document.
        """
        capacity = self._resolver.settings.model.memory
        older_count = max(0, len(known) - capacity)
        spellings, pronouns = known.spelling[:, 0].tolist(), known.pronoun.tolist()
        latest_rows: dict[tuple[int, int], int] = {}  # by entity and spelling
        for row, index in enumerate(known_indices[:older_count]):
            if not pronouns[row] and self._linker.links.is_mention[index]:
                latest_rows[self._linker.entity_of[index], spellings[row]] = row

        # The largest entities come first, and among equally large ones the latest mentions.
        ranked = sorted(
            ((self._entity_sizes[entity], row) for (entity, _), row in latest_rows.items()),
            reverse=True,
        )
        older_rows = sorted(row for _, row in ranked[:capacity])
        rows = [*older_rows, *range(older_count, len(known))]
        self._remembered_indices = [known_indices[row] for row in rows]
        self.remembered = known[known.first.new_tensor(rows)]


# Deciding the links


def link(settings: ResolverSettings, document: Document, offers: Sequence[Offer]) -> Links:
    """Return the antecedent, or none, that is chosen for each span, with a calibrated confidence.

    `offers` are the network's mention and antecedent probabilities for each span. A first pass
    links by probabilities alone, which tells the genders of the names. Then the names are grouped
    over the whole text, and a second pass links in agreement with those groups.
    """
    first_pass = _Linker(settings.singletons)
    for offer in offers:
        first_pass.decide(offer)
    second_pass = _Linker(settings.singletons)
    for offer, bearer in zip(offers, _bearer_of_each_span(first_pass.links, document), strict=True):
        second_pass.decide(offer, bearer)
    confidence = calibrated(np.array(second_pass.links.confidence), settings.calibration)
    return replace(second_pass.links, confidence=confidence.tolist())


def _bearer_of_each_span(links: Links, document: Document) -> list[Bearer | None]:
    """Return for each span the group of coreferent names (bearer) that its name belongs to.

    "Darcy" and "Mr. Darcy" may so get the same object. A span that is no name gets None.
    """
    words, sentences = document.words, list(document.sentence_numbers())
    names = [
        name_of(words[first : last + 1]) if is_mention else None
        for (first, last), is_mention in zip(links.spans, links.is_mention, strict=True)
    ]
    pronouns = defaultdict[Name, Counter[str]](Counter)
    for (first, last), antecedent in zip(links.spans, links.antecedent, strict=True):
        if first != last or antecedent == _NONE:
            continue
        gender, name = _GENDER_OF_PRONOUN.get(words[first].lower()), names[antecedent]
        if gender and name:
            pronouns[name][gender] += 1
    mentions = [
        (name, sentences[first])
        for name, (first, _) in zip(names, links.spans, strict=True)
        if name
    ]
    bearers = with_short_names_joined(one_bearer_each(mentions, pronouns))
    return [bearers[name] if name else None for name in names]


class _Linker:
    """Decides the link of one span after another, in the order of the text."""

    def __init__(self, singletons: bool) -> None:
        self.links = Links(singletons)
        self.entity_of: list[int] = []  # the entity of each span that is decided
        self._latest_name: dict[Bearer, int] = {}  # the index of each bearer's latest name
        self._bearers_in = defaultdict[int, list[Bearer]](list)  # those named in each entity

    def decide(self, offer: Offer, bearer: Bearer | None = None) -> None:
        """Choose the next span's antecedent by its probabilities (`offer`), and add it to `links`.

        If the span is a name, `bearer` is its group of coreferent names, and the span joins the
        entity in which one of those stood before. Otherwise it joins the entity whose mentions
        together are its likeliest antecedents, or starts a new one.
        """
        weights = defaultdict(float, {_NONE: offer.p_none})  # by entity
        antecedent_in = {_NONE: _NONE}  # the first antecedent that is offered in each entity
        for antecedent, probability in offer.antecedents:
            entity = self.entity_of[antecedent]
            weights[entity] += probability
            antecedent_in.setdefault(entity, antecedent)
        total_weight = sum(weights.values())
        ranked = sorted(weights.items(), key=lambda pair: -pair[1])

        if bearer and bearer in self._latest_name:
            # The entity is certain, so the only doubt is whether the span is a mention at all.
            entity = self.entity_of[self._latest_name[bearer]]
            antecedent_in[entity] = self._latest_name[bearer]
            ranked = [(entity, offer.p_mention * total_weight)]
        elif bearer:
            # A new name cannot join an entity in which someone else is named.
            ranked = [
                (entity, weight)
                for entity, weight in ranked
                if all(bearer.may_be(other) for other in self._bearers_in[entity])
            ]
        best, best_weight = ranked[0]
        second, second_weight = ranked[1] if len(ranked) > 1 else (_NONE, 0)
        margin = math.log(best_weight) - math.log(second_weight) if second_weight else math.inf
        confidence = best_weight / total_weight
        if best == _NONE:
            # A span that is no mention has no antecedent either, so that doubt is added here.
            confidence *= offer.p_mention

        index = len(self.entity_of)
        self.entity_of.append(index if best == _NONE else best)
        self.links.spans.append(offer.span)
        self.links.is_mention.append(offer.p_mention > 0.5)
        self.links.antecedent.append(antecedent_in[best])
        self.links.runner_up.append(antecedent_in[second])
        self.links.margin.append(margin)
        self.links.confidence.append(confidence)
        if bearer:
            if bearer not in self._latest_name:
                self._bearers_in[self.entity_of[index]].append(bearer)
            self._latest_name[bearer] = index


def calibrated(confidence: np.ndarray, line: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return sigmoid(slope * log odds + intercept) for each probability in `confidence`.

    `line` holds the slope and the intercept, each as one number or as one per probability.
    """
    slope, intercept = line
    return expit(slope * log_odds(confidence) + intercept)


def log_odds(confidence: np.ndarray) -> np.ndarray:
    """Return log(p / (1 - p)) for each probability p, clipped so that 0 and 1 stay finite."""
    return logit(confidence.clip(1 - _HIGHEST_CONFIDENCE, _HIGHEST_CONFIDENCE))


def with_clusters(document: Document, clusters: Iterable[Cluster]) -> Document:
    """Return a copy of `document` whose mentions are those of `clusters`, labelled from "1"."""
    mentions = [
        Mention(first, last, str(number))
        for number, cluster in enumerate(clusters, 1)
        for first, last in cluster
    ]
    return replace(document, mentions=mentions, has_coreference_layer=True)
