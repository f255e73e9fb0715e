"""The end-to-end resolver of Lee et al. (2017), as in section 3.2.1 of Kunz's thesis."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import Field
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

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
from pipeline.coref.antecedents import Antecedents, AntecedentScorer
from pipeline.coref.passages import Passage, passages
from pipeline.coref.spans import Judged, MentionFinder, Spans
from pipeline.inference.runtime import for_own_models
from pipeline.text.document import Document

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
