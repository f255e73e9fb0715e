"""From antecedent probabilities to entities, passage by passage, in time linear in the text."""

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

Cluster = list[tuple[int, int]]
_GENDERS = {each.word: each.person for each in PRONOUNS if each.person in ("he", "she")}
_SUREST = 1 - 1e-6  # so that log odds are finite
_NEGLIGIBLE = 1e-4  # a novel's offers would otherwise take 100 MB


@dataclass
class Links:
    """A decision for each span that was kept. An antecedent is a place in these lists, or -1."""

    singletons: bool
    spans: list[tuple[int, int]] = field(default_factory=list)
    is_mention: list[bool] = field(default_factory=list)  # by its own score, linked or not
    antecedent: list[int] = field(default_factory=list)
    runner_up: list[int] = field(default_factory=list)  # in the next likeliest entity
    margin: list[float] = field(default_factory=list)  # between the two, in nats
    confidence: list[float] = field(default_factory=list)  # that it is a mention, rightly linked

    def clusters(self) -> list[Cluster]:
        entity: list[int] = []
        members: dict[int, Cluster] = {}
        for index, (span, antecedent) in enumerate(zip(self.spans, self.antecedent, strict=True)):
            entity.append(index if antecedent < 0 else entity[antecedent])
            members.setdefault(entity[-1], []).append(span)
        return [
            cluster
            for first, cluster in members.items()
            if len(cluster) > 1 or (self.singletons and self.is_mention[first])
        ]

    def alternatives(self, count: int) -> Iterator[tuple[float, list[Cluster]]]:
        """Up to `count` clusterings with their log-probability against the best, which leads.

        Each changes one decision, the closest first, as in Ji et al. (2017).
        """
        yield 0.0, self.clusters()
        for index in sorted(range(len(self.spans)), key=self.margin.__getitem__)[: count - 1]:
            if math.isfinite(self.margin[index]):
                antecedent = list(self.antecedent)
                antecedent[index] = self.runner_up[index]
                yield -self.margin[index], replace(self, antecedent=antecedent).clusters()


class Offer(NamedTuple):
    """What the resolver thinks of a span."""

    span: tuple[int, int]
    p_mention: float
    p_none: float  # of having no antecedent
    antecedents: list[tuple[int, float]]  # places among all spans, the likelier ones first
    type: str = ""  # such as "person"; empty if the resolver has learned no types


@torch.inference_mode()
def read_offers(resolver: Resolver, document: Document, states: Iterable[Tensor]) -> list[Offer]:
    """Return an offer for each span that the resolver keeps, in the order of the text."""
    reader = _OfferGatherer(resolver.eval())
    for passage in resolver.passages(document, states):
        reader.take_in(resolver(passage, reader.remembered))
    return reader.offers


def link(settings: ResolverSettings, document: Document, offers: Sequence[Offer]) -> Links:
    """Return a link for each offer. They are decided once more when all names are known."""
    first_pass, linker = _Linker(settings.singletons), _Linker(settings.singletons)
    for offer in offers:
        first_pass.decide(offer)
    for offer, bearer in zip(offers, _bearers(first_pass.links, document), strict=True):
        linker.decide(offer, bearer)
    confidence = calibrated(np.array(linker.links.confidence), settings.calibration)
    return replace(linker.links, confidence=confidence.tolist())


def calibrated(confidence: np.ndarray, line: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return `confidence` after its log odds have been given the slope and intercept `line`."""
    return expit(line[0] * log_odds(confidence) + line[1])


def log_odds(confidence: np.ndarray) -> np.ndarray:
    return logit(confidence.clip(1 - _SUREST, _SUREST))


def with_clusters(document: Document, clusters: Iterable[Cluster]) -> Document:
    mentions = [Mention(*span, str(n)) for n, spans in enumerate(clusters, 1) for span in spans]
    return replace(document, mentions=mentions, has_coreference_layer=True)


def _bearers(links: Links, document: Document) -> list[Bearer | None]:
    """Of each span that is a name."""
    words, sentences = document.words, list(document.sentence_numbers())
    names = [
        name_of(words[first : last + 1]) if is_mention else None
        for (first, last), is_mention in zip(links.spans, links.is_mention, strict=True)
    ]
    pronouns = defaultdict[Name, Counter[str]](Counter)
    for (first, last), antecedent in zip(links.spans, links.antecedent, strict=True):
        gender = first == last and antecedent >= 0 and _GENDERS.get(words[first].lower())
        if gender and (name := names[antecedent]):
            pronouns[name][gender] += 1
    pairs = zip(names, links.spans, strict=True)
    mentions = ((name, sentences[span[0]]) for name, span in pairs if name)
    found = with_short_names_joined(one_bearer_each(mentions, pronouns))
    return [name and found[name] for name in names]


class _Linker:
    def __init__(self, singletons: bool) -> None:
        self.links = Links(singletons)
        self.entity: list[int] = []  # of each span, as the place of its first
        self._latest: dict[Bearer, int] = {}  # the place of each one's latest name
        self._named = defaultdict[int, list[Bearer]](list)  # by entity

    def decide(self, offer: Offer, bearer: Bearer | None = None) -> None:
        """A span joins its name's entity, or else the one whose mentions together are likeliest."""
        totals, through = defaultdict(float, {-1: offer.p_none}), {-1: -1}
        for place, probability in offer.antecedents:
            totals[self.entity[place]] += probability
            through.setdefault(self.entity[place], place)
        ranked, whole = sorted(totals.items(), key=lambda each: -each[1]), sum(totals.values())
        is_known = bearer in self._latest
        if bearer and is_known:
            own = self.entity[self._latest[bearer]]
            ranked, through[own] = [(own, offer.p_mention * whole)], self._latest[bearer]
        elif bearer:
            ranked = [each for each in ranked if all(map(bearer.may_be, self._named[each[0]]))]
        (best, most), (second, less) = [*ranked, (-1, 0)][:2]
        links, place = self.links, len(self.entity)
        links.spans.append(offer.span)
        links.is_mention.append(offer.p_mention > 0.5)
        links.antecedent.append(through[best])
        links.runner_up.append(through[second])
        links.margin.append(math.log(most) - math.log(less) if less else math.inf)
        links.confidence.append(most / whole * (offer.p_mention if best < 0 else 1))
        self.entity.append(place if best < 0 else best)
        if bearer:
            self._latest[bearer] = place
            self._named[self.entity[place]] += [bearer] * (not is_known)


class _OfferGatherer:
    """Gathers the offers of each passage, and picks the spans that the next may refer back to."""

    def __init__(self, resolver: Resolver) -> None:
        self.offers: list[Offer] = []
        self.linker = _Linker(resolver.settings.singletons)
        self.remembered: Spans | None = None
        self._room, self._reluctance = resolver.settings.model.memory, resolver.reluctance.exp()
        self._places: list[int] = []  # of the remembered spans, among all
        self._sizes: Counter[int] = Counter()
        self._types_of = resolver.types_of

    def take_in(self, reading: PassageScores) -> None:
        spans, start = reading.spans, len(self.offers)
        places = [*self._places, *range(start, start + len(spans))]
        probs = reading.antecedents.log_probs.double().exp()
        probs[:, 0] *= self._reluctance
        columns = spans.first, spans.last, spans.score.sigmoid(), reading.antecedents.places, probs
        for entity_type, first, last, p_mention, index, (p_none, *each) in zip(
            self._types_of(spans), *(column.tolist() for column in columns), strict=True
        ):
            offered = [(places[n], p) for n, p in zip(index, each, strict=True) if p > _NEGLIGIBLE]
            self.offers.append(Offer((first, last), p_mention, p_none, offered, entity_type))
            self.linker.decide(self.offers[-1])
        self._sizes.update(self.linker.entity[start:])
        self._remember(reading.known, places)

    def _remember(self, known: Spans, places: list[int]) -> None:
        """The latest spans, and as many older ones: each wording of the commonest entities."""
        older = max(0, len(known) - self._room)
        wordings = {
            (self.linker.entity[place], spelling): index
            for index, (place, spelling, pronoun) in enumerate(
                zip(
                    places[:older],
                    known.spelling[:, 0].tolist(),
                    known.pronoun.tolist(),
                    strict=False,
                )
            )
            if not pronoun and self.linker.links.is_mention[place]
        }
        ranked = sorted(wordings, key=lambda key: (-self._sizes[key[0]], -wordings[key]))
        kept = [*sorted(wordings[key] for key in ranked[: self._room]), *range(older, len(known))]
        self._places = [places[index] for index in kept]
        self.remembered = known[known.first.new_tensor(kept)]
