"""From antecedent probabilities to entities, passage by passage, in time linear in the text."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from pipeline.coref.resolver import PassageScores, Resolver
from pipeline.coref.spans import Spans
from pipeline.text.document import Document, Mention

Cluster = list[tuple[int, int]]


@dataclass
class Links:
    """A decision for each span that was kept. An antecedent is a place in these lists, or -1."""

    singletons: bool
    spans: list[tuple[int, int]] = field(default_factory=list)
    is_mention: list[bool] = field(default_factory=list)  # by its own score, linked or not
    antecedent: list[int] = field(default_factory=list)
    runner_up: list[int] = field(default_factory=list)  # in the next likeliest entity
    margin: list[float] = field(default_factory=list)  # between the two, in nats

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


@torch.inference_mode()
def link(resolver: Resolver, document: Document, states: Iterable[Tensor]) -> Links:
    linker = _Linker(resolver.eval())
    for passage in resolver.passages(document, states):
        linker.decide(resolver(passage, linker.remembered))
    return linker.links


def with_clusters(document: Document, clusters: Iterable[Cluster]) -> Document:
    mentions = [Mention(*span, str(n)) for n, spans in enumerate(clusters, 1) for span in spans]
    return replace(document, mentions=mentions, has_coreference_layer=True)


class _Linker:
    def __init__(self, resolver: Resolver) -> None:
        self.links = Links(resolver.settings.singletons)
        self.remembered: Spans | None = None
        self._room, self._reluctance = resolver.settings.model.memory, resolver.reluctance.exp()
        self._places: list[int] = []  # of the remembered spans, in `links`
        self._entity: list[int] = []  # of each span, as the place of its first
        self._sizes: Counter[int] = Counter()

    def decide(self, reading: PassageScores) -> None:
        """A span joins the entity whose mentions together are likeliest as its antecedent."""
        links, spans = self.links, reading.spans
        places = [*self._places, *range(len(links.spans), len(links.spans) + len(spans))]
        links.spans += zip(spans.first.tolist(), spans.last.tolist(), strict=True)
        links.is_mention += (spans.score > 0).tolist()
        probs = reading.antecedents.log_probs.double().exp()
        probs[:, 0] *= self._reluctance
        for index, (none, *each) in zip(
            reading.antecedents.places.tolist(), probs.tolist(), strict=True
        ):
            totals, through = Counter({-1: none}), {-1: -1}
            for antecedent, probability in zip(index, each, strict=True):
                if probability:
                    entity = self._entity[places[antecedent]]
                    totals[entity] += probability
                    through.setdefault(entity, places[antecedent])
            (best, most), (second, less) = [*totals.most_common(2), (-1, 0)][:2]
            links.antecedent.append(through[best])
            links.runner_up.append(through[second])
            links.margin.append(math.log(most) - math.log(less) if less else math.inf)
            self._entity.append(len(self._entity) if best < 0 else best)
            self._sizes[self._entity[-1]] += 1
        self._remember(reading.known, places)

    def _remember(self, known: Spans, places: list[int]) -> None:
        """The latest spans, and as many older ones: each wording of the commonest entities."""
        older = max(0, len(known) - self._room)
        wordings = {
            (self._entity[place], spelling): index
            for index, (place, spelling, pronoun) in enumerate(
                zip(
                    places[:older],
                    known.spelling[:, 0].tolist(),
                    known.pronoun.tolist(),
                    strict=False,
                )
            )
            if not pronoun and self.links.is_mention[place]
        }
        ranked = sorted(wordings, key=lambda key: (-self._sizes[key[0]], -wordings[key]))
        kept = [*sorted(wordings[key] for key in ranked[: self._room]), *range(older, len(known))]
        self._places = [places[index] for index in kept]
        self.remembered = known[known.first.new_tensor(kept)]
