"""The end-to-end resolver of Lee et al. (2017), as in section 3.2.1 of Kunz's thesis."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from pydantic import Field
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.nn import functional

from pipeline.base.errors import UserError
from pipeline.base.files import (
    check_format,
    damaged,
    file_digest,
    made_by_other_code,
    read_json,
    write_json,
)
from pipeline.base.validation import validate
from pipeline.config import EncoderParams, ResolverModel, Section
from pipeline.coref.spans import PRONOUN_CLASSES, Judged, MentionFinder, Passage, Spans, passages
from pipeline.inference.runtime import for_own_models
from pipeline.kernels.onednn import WideLinear
from pipeline.text.document import Document

# MERGED: Scoring each span's antecedents (thesis eq. 3.3 and 3.4).
# MERGED: Shapes: M spans of the passage, N spans that they may refer back to, K of those that are weighed
# MERGED: closely, H the size of a span's vector.
_BUCKETS = 16  # two for each doubling of a distance
_SIMILARITIES = 7
_SPEAKER_CASES = 3  # unknown, the same, another
_PERSONS = 5  # no pronoun, I, we, you, and any other
_TURNS_APART = 5  # the last stands for all beyond
_DIALOGUE_CASES = (2 * _PERSONS) ** 2 * _TURNS_APART
_SIMILARITY_SCALE = 3  # a lone weight would move too little in the few updates that there are


class Antecedents(NamedTuple):
    places: Tensor  # [M, K] among the N spans
    log_probs: Tensor  # [M, 1 + K]; the first is that of having none
    rough: Tensor  # [M, N] the scores by which the K were picked


def _bucket(distance: Tensor) -> Tensor:
    return (2 * distance.clamp_min(0).add(1).log2()).long().clamp_max(_BUCKETS - 1)


def _similarities(spans: Spans, known: Spans) -> Tensor:
    """[M, N, feature]: by spelling, shared words and meaning, and whether they overlap."""
    same = spans.spelling[:, None] == known.spelling
    shared = torch.einsum("mbw,nbw->mnb", spans.bags, known.bags)
    content = (spans.pronoun == 0)[:, None, None]  # a pronoun's twins would crowd out all others
    cosine = spans.meaning @ known.meaning.T
    nested = spans.first[:, None] <= known.last
    return torch.cat([same * content, shared * content, cosine[..., None], nested[..., None]], 2)


def _dialogue_cases(spans: Spans, known: Spans) -> Tensor:
    """[M, N]: who "I" and "you" are depends on how many turns lie between, and on who is quoted."""
    own, other = (2 * x.pronoun.clamp_max(_PERSONS - 1) + x.is_quoted for x in (spans, known))
    apart = (spans.turn[:, None] - known.turn).clamp(0, _TURNS_APART - 1)
    return (own[:, None] * 2 * _PERSONS + other) * _TURNS_APART + apart


class AntecedentScorer(nn.Module):
    def __init__(self, settings: ResolverModel, genres: int) -> None:
        super().__init__()
        self.settings, size, inner = settings, settings.span_size, settings.pair_size
        self.dropout = nn.Dropout(settings.dropout)
        self.rough_query = nn.Linear(size, size, bias=False)
        self.rough_similarity = nn.Parameter(torch.tensor([0.3] * (_SIMILARITIES - 1) + [-0.5]))
        self.rough_distance = nn.Parameter(torch.linspace(0, -1, _BUCKETS))
        # The first layer of eq. 3.3, in parts, so that g_i and g_j are multiplied once per span.
        self.from_anaphor, self.from_antecedent = nn.Linear(size, inner), nn.Linear(size, inner)
        self.from_product = WideLinear(size + _SIMILARITIES, inner)
        sizes = [_BUCKETS] * 3 + [PRONOUN_CLASSES**2 * _SPEAKER_CASES, genres + 1]
        if settings.quotations:
            sizes.append(_DIALOGUE_CASES)
            self.rough_dialogue = nn.Parameter(torch.zeros(_DIALOGUE_CASES))
        self._offsets = [sum(sizes[:index]) for index in range(len(sizes))]
        self.from_features = nn.EmbeddingBag(sum(sizes), inner, mode="sum")
        nn.init.normal_(self.from_features.weight, std=0.05)
        self.pair = nn.Sequential(nn.GELU(), nn.Linear(inner, 1))

    def forward(self, spans: Spans, known: Spans, genre: int) -> Antecedents:
        """`known` ends with `spans` themselves."""
        places = torch.arange(len(known), device=known.first.device)
        apart = places[-len(spans) :, None] - places  # [M, N]
        own, other = self.dropout(spans.vector), self.dropout(known.vector)
        similar = _similarities(spans, known)

        # As in Lee et al. (2018), a bilinear score picks the antecedents that eq. 3.3 weighs.
        by_distance = self.rough_distance.index_select(0, _bucket(places))[apart.clamp_min(0)]
        cases = _dialogue_cases(spans, known) if self.settings.quotations else None
        if cases is not None:
            by_dialogue = self.rough_dialogue.index_select(0, cases.flatten())
            by_distance = by_distance + by_dialogue.view(cases.shape)
        rough = self.rough_query(own) @ other.T / own.shape[1] ** 0.5
        rough = rough + _SIMILARITY_SCALE * (similar @ self.rough_similarity + by_distance)
        rough = (rough + spans.score[:, None] + known.score).masked_fill(apart < 1, -torch.inf)
        picked, index = rough.topk(min(self.settings.antecedents, len(known)))

        def of_antecedents(rows: Tensor) -> Tensor:
            return rows.index_select(0, index.flatten()).view(*index.shape, -1)

        # Eq. 3.3: s_a = w . FFNN([g_i, g_j, g_i * g_j, phi(i, j)]).
        similar = similar.gather(1, index[..., None].expand(-1, -1, _SIMILARITIES))
        product = torch.cat([own[:, None] * of_antecedents(other), _SIMILARITY_SCALE * similar], 2)
        features = self._features(spans, known, index, genre, cases)
        inner = self.from_product(product) + self.from_anaphor(own)[:, None]
        inner = inner + of_antecedents(self.from_antecedent(other))
        inner = inner + _SIMILARITY_SCALE * self.from_features(features).view(inner.shape)
        # Eq. 3.4: s = s_m(i) + s_m(j) + s_a(i, j), and 0 for having no antecedent.
        scores = functional.pad(picked + self.pair(inner)[..., 0], (1, 0))
        return Antecedents(index, scores.log_softmax(1), rough)

    def _features(
        self, spans: Spans, known: Spans, index: Tensor, genre: int, cases: Tensor | None
    ) -> Tensor:
        """[M x K, feature]: phi of eq. 3.3, as rows of `from_features`."""
        own_places = torch.arange(len(known) - len(spans), len(known), device=index.device)
        speaker, other = spans.speaker[:, None], known.speaker[index]
        speaker_case = (speaker * other > 0) * (1 + (speaker != other))
        pronouns = spans.pronoun[:, None] * PRONOUN_CLASSES + known.pronoun[index]
        columns = [
            _bucket(own_places[:, None] - index),
            _bucket((spans.first[:, None] - known.last[index]) // 4),
            _bucket(spans.sentence[:, None] - known.sentence[index]),
            pronouns * _SPEAKER_CASES + speaker_case,
            torch.full_like(index, genre),
        ]
        if cases is not None:
            columns.append(cases.gather(1, index))
        return torch.stack(columns, dim=2).flatten(0, 1) + index.new_tensor(self._offsets)


FORMAT_VERSION = 3
_PROBE = 'The man met a woman . " I saw you , " he told her , and the woman left him .'
_PROBED_SPANS = 6


class ResolverSettings(Section):
    encoder: EncoderParams  # with the revision that it was trained on
    width: int  # of the encoder's states
    model: ResolverModel
    genres: list[str]
    singletons: bool  # whether its corpus marks entities of one mention
    splits_hyphens: bool  # whether its corpus has "well", "-", "known" for "well-known"
    # The slope and intercept of its confidence's log odds, from the dev split. Version 1 has none.
    calibration: list[float] = Field([1.0, 0.0], min_length=2, max_length=2)
    # The rest is new in version 3, and set only in the English resolvers that ship.
    types: list[str] = Field([])  # of entities, such as "person"
    reads_books: bool = False  # whether coref/book decides, in place of coref/linking.py
    book_calibration: dict[str, list[float]] = Field({})  # for each basis of a decision


@dataclass(frozen=True)
class PassageScores:
    """What the resolver makes of one passage."""

    spans: Spans
    known: Spans  # those remembered from earlier passages, then `spans`
    antecedents: Antecedents
    judged: list[Judged]


class Resolver(nn.Module):
    reluctance: Tensor  # added to the log-probability of no antecedent; set on the dev split

    def __init__(self, settings: ResolverSettings) -> None:
        super().__init__()
        self.settings = settings
        self.finder = MentionFinder(settings.model, settings.width)
        self.scorer = AntecedentScorer(settings.model, len(settings.genres))
        self.register_buffer("reluctance", torch.zeros(()))
        if settings.types:
            self.typer = nn.Linear(2 * settings.model.span_size, len(settings.types))

    def passages(self, document: Document, states: Iterable[Tensor]) -> Iterator[Passage]:
        parts = (part.to(self.reluctance.device) for part in states)
        return passages(document, parts, self.settings.model.passage, self.settings.genres)

    def forward(self, passage: Passage, remembered: Spans | None) -> PassageScores:
        spans, judged = self.finder(passage)
        known = spans.after(remembered)
        return PassageScores(spans, known, self.scorer(spans, known, passage.genre), judged)

    def types_of(self, spans: Spans) -> list[str]:
        """Return each span's likeliest type, or "" for each if no types were learned."""
        if not self.settings.types:
            return [""] * len(spans)
        likeliest = self.typer(spans.type_features()).argmax(1)
        return [self.settings.types[index] for index in likeliest.tolist()]

    def save(self, folder: Path) -> None:
        weights = folder / "weights.safetensors"
        weights.write_bytes(save({name: each.cpu() for name, each in self.state_dict().items()}))
        about = {"settings": self.settings.model_dump(), "checksum": file_digest(weights)}
        probe = deepcopy(self).cpu().float().eval()._probe_scores()
        about["probe"] = [round(score, 5) for score in probe.tolist()]
        write_json(folder / "resolver.json", {"format_version": FORMAT_VERSION, **about})

    @torch.no_grad()
    def _probe_scores(self) -> Tensor:
        """Return scores for made-up states, which change only if the equations do."""
        words = _PROBE.split()
        document = Document(None, 1, words, sentence_starts=[0, words.index(".") + 1])
        noise = torch.arange(len(words) * self.settings.width, dtype=torch.float64).square().sin()
        states = self.finder.mean + self.finder.spread * noise.float().view(len(words), -1)
        scores = self(next(self.passages(document, [states])), None)
        # Only the best are taken, since rounding may decide which of the others are kept.
        best = scores.spans.score.topk(min(_PROBED_SPANS, len(scores.spans)))
        return torch.cat([best.values, scores.antecedents.log_probs[best.indices, 0]])

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        path, weights = folder / "resolver.json", folder / "weights.safetensors"
        if not (path.is_file() and weights.is_file()):
            raise UserError(
                f"{folder} holds no resolver. Give builtin or builtin-gum, or train one in a "
                "project with `entitylm add resolver && dvc repro resolve`."
            )
        about = read_json(path)
        about = about if isinstance(about, dict) else {}
        check_format(path, about.get("format_version"), FORMAT_VERSION)
        if about.get("checksum") != file_digest(weights):
            raise damaged(weights, "its checksum is not the one in resolver.json")
        with torch.random.fork_rng(devices=[]):
            resolver = cls(
                validate(ResolverSettings, about.get("settings"), str(path), "settings.")
            )
        try:
            resolver.load_state_dict(load(weights.read_bytes()))
        except (SafetensorError, RuntimeError):
            raise damaged(path, "it does not describe the weights beside it") from None
        if "probe" in about:  # resolvers of the first releases have none
            scores = resolver.eval()._probe_scores().tolist()
            if len(scores) != len(about["probe"]) or not np.allclose(
                scores, about["probe"], rtol=1e-3, atol=1e-3
            ):
                raise made_by_other_code(folder, "it no longer gives the scores that it stored")
        return resolver.to(for_own_models(device)).eval()
