"""The network of the end-to-end resolver of Lee et al. (2017), as in Kunz's thesis, section 3.2.1.

spans.py gives each span i its vector g_i and its mention score s_m(i). Here each span, as the
*anaphor*, scores the earlier spans j as its *antecedent*, which is what it refers back to:

    s_a(i, j) = w_a . FFNN_a([g_i, g_j, g_i * g_j, phi(i, j)])                  (3.3)
    s(i, j)   = s_m(i) + s_m(j) + s_a(i, j), or 0 for having no antecedent      (3.4)

A softmax over j turns s into probabilities. The *known* spans, which a passage may refer back to,
are some that are remembered from earlier passages, followed by the passage's own.

Shapes: the passage has M spans, N spans are known, and eq. 3.3 weighs K of them for each anaphor.
H is the size of a span's vector, and P that of a pair's.
"""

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
from pipeline.coref.spans import (
    PRONOUN_CLASSES,
    MentionFinder,
    MentionLogits,
    Passage,
    Spans,
    split_into_passages,
)
from pipeline.inference.runtime import for_own_models
from pipeline.kernels.onednn import WideLinear
from pipeline.text.document import Document

FORMAT_VERSION = 3  # This is the version of resolver.json that `Resolver.save` writes.

_DISTANCE_BUCKETS = 16  # Each doubling of a distance has two buckets.
_SIMILARITY_COUNT = 7  # `_similarities` gives this many numbers for a pair of spans.
_SPEAKER_CASES = 3  # The speakers of two spans are unknown, the same, or different.
_PERSONS = 5  # A span is no pronoun, "I", "we", "you", or any other pronoun.
_TURN_DISTANCES = 5  # Two spans are 0, 1, 2, 3, or more turns of dialogue apart.
# Each span of a pair has a person, and is quoted or not.
_DIALOGUE_CASES = (2 * _PERSONS) ** 2 * _TURN_DISTANCES
# Similarities and features are multiplied by this. Each has few weights of its own, and those
# would move too little in the few updates that training makes.
_FEATURE_GAIN = 3

# A stored resolver keeps its scores for this text's best spans, to notice if the equations change.
_PROBE_TEXT = 'The man met a woman . " I saw you , " he told her , and the woman left him .'
_PROBED_SPANS = 6


# Scoring each span's antecedents


class Antecedents(NamedTuple):
    """The K antecedents that were weighed for each of a passage's M spans.

    Where a span has fewer than K earlier ones, the spare columns have the probability 0.
    """

    places: Tensor  # [M, K] their indices among the N known spans, the best rough score first
    log_probs: Tensor  # [M, 1 + K] the log-probability of having none, and then that of each
    rough: Tensor  # [M, N] the scores by which the K were picked; -inf unless a span is earlier


class AntecedentScorer(nn.Module):
    """The second half of the resolver's network, which scores links by eq. 3.3 and 3.4."""

    def __init__(self, settings: ResolverModel, genre_count: int) -> None:
        super().__init__()
        self.settings = settings
        span_size, pair_size = settings.span_size, settings.pair_size
        self.dropout = nn.Dropout(settings.dropout)

        # At first the rough score favours alike and near spans. The last similarity is overlap,
        # which starts out counting against a link.
        self.rough_query = nn.Linear(span_size, span_size, bias=False)
        self.rough_similarity = nn.Parameter(torch.tensor([0.3] * (_SIMILARITY_COUNT - 1) + [-0.5]))
        self.rough_distance = nn.Parameter(torch.linspace(0, -1, _DISTANCE_BUCKETS))

        # The first layer of eq. 3.3 is in parts, so that g_i and g_j are multiplied once per span.
        self.from_anaphor = nn.Linear(span_size, pair_size)
        self.from_antecedent = nn.Linear(span_size, pair_size)
        self.from_product = WideLinear(span_size + _SIMILARITY_COUNT, pair_size)

        # The features of phi share one table, in which each has a row for each of its values.
        value_counts = [
            _DISTANCE_BUCKETS,  # the distance in spans
            _DISTANCE_BUCKETS,  # the distance in words
            _DISTANCE_BUCKETS,  # the distance in sentences
            PRONOUN_CLASSES**2 * _SPEAKER_CASES,
            genre_count + 1,
        ]
        if settings.quotations:
            value_counts.append(_DIALOGUE_CASES)
            self.rough_dialogue = nn.Parameter(torch.zeros(_DIALOGUE_CASES))
        self._first_rows = [sum(value_counts[:feature]) for feature in range(len(value_counts))]
        self.from_features = nn.EmbeddingBag(sum(value_counts), pair_size, mode="sum")
        nn.init.normal_(self.from_features.weight, std=0.05)
        self.pair = nn.Sequential(nn.GELU(), nn.Linear(pair_size, 1))

    def forward(self, spans: Spans, known: Spans, genre: int) -> Antecedents:
        """Return the likeliest antecedents of each of a passage's `spans`, with log-probabilities.

        They are chosen from the `known` spans: those remembered from earlier passages, followed by
        `spans` themselves. Column 0 of the log-probabilities is for having no antecedent.
        """
        anaphor_vectors = self.dropout(spans.vector)  # [M, H]
        known_vectors = self.dropout(known.vector)  # [N, H]
        similarities = _similarities(spans, known)  # [M, N, 7]
        dialogue_cases = _dialogue_cases(spans, known) if self.settings.quotations else None

        # As in Lee et al. (2018), a cheap bilinear score picks the antecedents that eq. 3.3 weighs.
        indices = torch.arange(len(known), device=known.first.device)
        spans_apart = indices[-len(spans) :, None] - indices  # [M, N]
        bias_by_distance = self.rough_distance.index_select(0, _distance_bucket(indices))  # [N]
        bias = bias_by_distance[spans_apart.clamp_min(0)]  # [M, N]
        if dialogue_cases is not None:
            dialogue_bias = self.rough_dialogue.index_select(0, dialogue_cases.flatten())
            bias = bias + dialogue_bias.view(dialogue_cases.shape)
        queries = self.rough_query(anaphor_vectors)  # [M, H]
        rough = queries @ known_vectors.T / anaphor_vectors.shape[1] ** 0.5  # [M, N]
        rough = rough + _FEATURE_GAIN * (similarities @ self.rough_similarity + bias)
        rough = rough + spans.score[:, None] + known.score
        rough = rough.masked_fill(spans_apart < 1, -torch.inf)
        picked_rough, picked = rough.topk(min(self.settings.antecedents, len(known)))  # [M, K]

        def of_picked(rows: Tensor) -> Tensor:
            """Return [M, K, D]: the row of `rows` [N, D] for each antecedent that was picked."""
            return rows.index_select(0, picked.flatten()).view(*picked.shape, -1)

        # Eq. 3.3: s_a = w . FFNN([g_i, g_j, g_i * g_j, phi(i, j)]).
        similarities = similarities.gather(1, picked[..., None].expand(-1, -1, _SIMILARITY_COUNT))
        product = anaphor_vectors[:, None] * of_picked(known_vectors)  # [M, K, H]
        product = torch.cat([product, _FEATURE_GAIN * similarities], dim=2)  # [M, K, H + 7]
        feature_rows = self._feature_rows(spans, known, picked, genre, dialogue_cases)
        pairs = self.from_product(product)  # [M, K, P]
        pairs = pairs + self.from_anaphor(anaphor_vectors)[:, None]
        pairs = pairs + of_picked(self.from_antecedent(known_vectors))
        pairs = pairs + _FEATURE_GAIN * self.from_features(feature_rows).view(pairs.shape)

        # Eq. 3.4: s = s_m(i) + s_m(j) + s_a(i, j). The rough score brings both mention scores, and
        # the padding is the score 0 of having no antecedent.
        scores = functional.pad(picked_rough + self.pair(pairs)[..., 0], (1, 0))  # [M, 1 + K]
        return Antecedents(picked, scores.log_softmax(1), rough)

    def _feature_rows(
        self, spans: Spans, known: Spans, picked: Tensor, genre: int, dialogue_cases: Tensor | None
    ) -> Tensor:
        """Return the embedding indices of the features of each span paired with each antecedent.

        The features (phi of eq. 3.3) are distances, pronoun classes with speakers, the genre, and
        optionally how the two stand in quoted dialogue. The result is [spans * antecedents,
        features], and indexes the table `from_features`. `picked` [spans, antecedents] are indices
        among the possible antecedents, `known`. `dialogue_cases` [spans, known] has each pair's
        category of dialogue, or is None if the resolver ignores quotation marks.
        """
        anaphor_indices = torch.arange(len(known) - len(spans), len(known), device=picked.device)
        anaphor_speaker, antecedent_speaker = spans.speaker[:, None], known.speaker[picked]
        has_both_speakers = anaphor_speaker * antecedent_speaker > 0
        # The case is 0 if a speaker is unknown, 1 if they are the same, and 2 if they differ.
        speaker_case = has_both_speakers * (1 + (anaphor_speaker != antecedent_speaker))
        pronoun_pair = spans.pronoun[:, None] * PRONOUN_CLASSES + known.pronoun[picked]
        features = [  # each [M, K]
            _distance_bucket(anaphor_indices[:, None] - picked),
            _distance_bucket((spans.first[:, None] - known.last[picked]) // 4),
            _distance_bucket(spans.sentence[:, None] - known.sentence[picked]),
            pronoun_pair * _SPEAKER_CASES + speaker_case,
            torch.full_like(picked, genre),
        ]
        if dialogue_cases is not None:
            features.append(dialogue_cases.gather(1, picked))
        return torch.stack(features, dim=2).flatten(0, 1) + picked.new_tensor(self._first_rows)


def _distance_bucket(distance: Tensor) -> Tensor:
    """Return each distance's bucket, 2 log2(1 + distance) rounded down and held within 0 to 15."""
    return (2 * distance.clamp_min(0).add(1).log2()).long().clamp_max(_DISTANCE_BUCKETS - 1)


def _similarities(spans: Spans, known: Spans) -> Tensor:
    """Return how alike each span is to each possible antecedent (`known`), as [spans, known, 7].

    Three of the measures say whether all their words, their first words and their last words are
    the same. Two are the cosines of their bags of words, one is that of their heads, and the last
    says whether the known span overlaps the span, if it is an earlier one.
    """
    same_spelling = spans.spelling[:, None] == known.spelling  # [M, N, 3]
    shared_words = torch.einsum("mbw,nbw->mnb", spans.bags, known.bags)  # [M, N, 2]
    # A pronoun's words do not count, since its many repetitions would crowd out all other spans.
    is_no_pronoun = (spans.pronoun == 0)[:, None, None]
    head_cosine = spans.head @ known.head.T  # [M, N]
    overlaps = spans.first[:, None] <= known.last  # [M, N]
    return torch.cat(
        [
            same_spelling * is_no_pronoun,
            shared_words * is_no_pronoun,
            head_cosine[..., None],
            overlaps[..., None],
        ],
        dim=2,
    )


def _dialogue_cases(spans: Spans, known: Spans) -> Tensor:
    """Return a category for how each span and each possible antecedent stand in the dialogue.

    The result is [spans, known], with numbers below `_DIALOGUE_CASES`. It encodes each one's
    grammatical person, whether each is quoted, and how many turns of dialogue lie between them.
    Those decide whether an "I" or a "you" means the same as an earlier one.
    """
    anaphor_case = 2 * spans.pronoun.clamp_max(_PERSONS - 1) + spans.is_quoted  # [M]
    antecedent_case = 2 * known.pronoun.clamp_max(_PERSONS - 1) + known.is_quoted  # [N]
    turns_apart = (spans.turn[:, None] - known.turn).clamp(0, _TURN_DISTANCES - 1)
    return (anaphor_case[:, None] * 2 * _PERSONS + antecedent_case) * _TURN_DISTANCES + turns_apart


# The whole network, and its folder on disk


class ResolverSettings(Section):
    """All that resolver.json must say to build a trained resolver again, and to use it."""

    encoder: EncoderParams  # the encoder, with the revision that the resolver was trained on
    width: int  # the size of the encoder's states for a word
    model: ResolverModel
    genres: list[str]  # the genres of its training documents
    singletons: bool  # whether its corpus marks entities that have only one mention
    splits_hyphens: bool  # whether its corpus has "well", "-", "known" for "well-known"
    # This slope and intercept correct the log odds of its confidence, and are fitted on the
    # development split. Version 1 of the format has none.
    calibration: list[float] = Field([1.0, 0.0], min_length=2, max_length=2)
    # The rest is new in version 3, and set only in the English resolvers that ship.
    types: list[str] = Field([])  # the types of entity that it tells apart, such as "person"
    reads_books: bool = False  # whether coref/book decides, in place of coref/linking.py
    # coref/book decides each mention on some basis, such as "name" or "speaker". Each basis has a
    # slope and an intercept of its own.
    book_calibration: dict[str, list[float]] = Field({})


@dataclass(frozen=True)
class PassageScores:
    """All that the network computes for one passage."""

    spans: Spans  # the M spans that it keeps
    known: Spans  # the spans remembered from earlier passages, followed by `spans`
    antecedents: Antecedents
    mention_logits: list[MentionLogits]  # the rough and the full mention scores, for training


class Resolver(nn.Module):
    """The network that finds mentions and scores their links, given an encoder's states."""

    # This scalar is added to the log-probability of having no antecedent before links are decided,
    # so a higher value gives fewer links. It is set on the development split.
    reluctance: Tensor

    def __init__(self, settings: ResolverSettings) -> None:
        super().__init__()
        self.settings = settings
        self.finder = MentionFinder(settings.model, settings.width)
        self.scorer = AntecedentScorer(settings.model, len(settings.genres))
        self.register_buffer("reluctance", torch.zeros(()))
        if settings.types:
            self.typer = nn.Linear(2 * settings.model.span_size, len(settings.types))

    def passages(self, document: Document, states: Iterable[Tensor]) -> Iterator[Passage]:
        """Yield the stretches of the document that the network reads at once, on its device.

        `states` gives the encoder's word vectors in chunks [words, width] of any length.
        """
        chunks = (chunk.to(self.reluctance.device) for chunk in states)
        passage_size = self.settings.model.passage
        return split_into_passages(document, chunks, passage_size, self.settings.genres)

    def forward(self, passage: Passage, remembered: Spans | None) -> PassageScores:
        """Return the likely mentions in a stretch of text, and their antecedents' probabilities.

        They may also refer back to the `remembered` spans, which are mentions kept from earlier
        stretches, or None in the first one.
        """
        spans, mention_logits = self.finder(passage)
        known = spans.preceded_by(remembered)
        antecedents = self.scorer(spans, known, passage.genre)
        return PassageScores(spans, known, antecedents, mention_logits)

    def types_of(self, spans: Spans) -> list[str]:
        """Return each span's likeliest type of entity, or "" for each if no types were learned."""
        if not self.settings.types:
            return [""] * len(spans)
        likeliest = self.typer(spans.type_features()).argmax(1)
        return [self.settings.types[index] for index in likeliest.tolist()]

    def save(self, folder: Path) -> None:
        """Write weights.safetensors and resolver.json into `folder`, which must exist."""
        weights_path = folder / "weights.safetensors"
        weights = {name: tensor.cpu() for name, tensor in self.state_dict().items()}
        weights_path.write_bytes(save(weights))
        # The probe runs as it will in `load`: on the CPU, and in single precision.
        probe_scores = deepcopy(self).cpu().float().eval()._probe_scores()
        about = {
            "format_version": FORMAT_VERSION,
            "settings": self.settings.model_dump(),
            "checksum": file_digest(weights_path),
            "probe": [round(score, 5) for score in probe_scores.tolist()],
        }
        write_json(folder / "resolver.json", about)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        """Return the resolver that `save` wrote into `folder`, in evaluation mode.

        Raise UserError if it is missing or damaged, or was trained under other equations.
        """
        about_path, weights_path = folder / "resolver.json", folder / "weights.safetensors"
        if not (about_path.is_file() and weights_path.is_file()):
            raise UserError(
                f"{folder} holds no resolver. Give builtin or builtin-gum, or train one in a "
                "project with `entitylm add resolver && dvc repro resolve`."
            )
        about = read_json(about_path)
        if not isinstance(about, dict):
            about = {}
        check_format(about_path, about.get("format_version"), FORMAT_VERSION)
        if about.get("checksum") != file_digest(weights_path):
            raise damaged(weights_path, "its checksum is not the one in resolver.json")
        settings = validate(ResolverSettings, about.get("settings"), str(about_path), "settings.")
        # New layers draw random weights, which must not disturb the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            resolver = cls(settings)
        try:
            resolver.load_state_dict(load(weights_path.read_bytes()))
        except (SafetensorError, RuntimeError):
            raise damaged(about_path, "it does not describe the weights beside it") from None
        # Resolvers of the first releases have no probe.
        if "probe" in about and not resolver.eval()._reproduces(about["probe"]):
            raise made_by_other_code(folder, "it no longer gives the scores that it stored")
        return resolver.to(for_own_models(device)).eval()

    def _reproduces(self, stored_scores: list[float]) -> bool:
        """Return whether the network still gives the `stored_scores` for its fixed test input.

        Differences of rounding are allowed.
        """
        scores = self._probe_scores().tolist()
        if len(scores) != len(stored_scores):
            return False
        return np.allclose(scores, stored_scores, rtol=1e-3, atol=1e-3)

    @torch.no_grad()
    def _probe_scores(self) -> Tensor:
        """Return a few scores for a fixed, made-up input, which change only if the equations do.

        They are the best spans' mention scores, and then those spans' log-probabilities of having
        no antecedent.
        """
        words = _PROBE_TEXT.split()
        document = Document(None, 1, words, sentence_starts=[0, words.index(".") + 1])
        # sin(n^2) looks like noise, but needs neither an encoder nor a random generator.
        noise = torch.arange(len(words) * self.settings.width, dtype=torch.float64).square().sin()
        states = self.finder.mean + self.finder.spread * noise.float().view(len(words), -1)
        scores = self(next(self.passages(document, [states])), None)
        # Only the best are taken, since rounding may decide which of the others are kept.
        best = scores.spans.score.topk(min(_PROBED_SPANS, len(scores.spans)))
        return torch.cat([best.values, scores.antecedents.log_probs[best.indices, 0]])
