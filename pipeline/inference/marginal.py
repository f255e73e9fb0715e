"""The `marginal` protocol: p(words), with the decisions summed out by a particle filter.

Particles share the backbone's states and differ only in entity memory. The product of the
per-token estimates is unbiased for p(words), so the perplexity errs high. A model that can
sum its decisions out itself gives p(words) exactly, and the filter only forecasts its mentions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from pipeline.base.snapshot import PACKAGE
from pipeline.inference.gold import ColumnFiller, exact_losses
from pipeline.inference.stepping import Step, walk
from pipeline.kernels import can_compile
from pipeline.models.core.language_model import LanguageModel, TextState
from pipeline.models.core.memory import Memory
from pipeline.models.core.softmax import WordSoftmax
from pipeline.models.core.values import Decisions
from pipeline.project.code_digest import code_digest
from pipeline.tokens.encoding import NONE, EncodedDocument, by_word

_DRAWS_AT_ONCE = 1 << 14
_BY_RUN = "nll_marginal", "p_mention_marginal", "effective_particles"
# The code whose equations the compiled filter repeats, by `equations_digest`.
COMPILED_EQUATIONS = {
    "yanglm": "3e8483576407f24c",
    "setlm": "7215cc20e9873542",
    "entitynlm": "c70fedb7154a66dd",
}
_is_compiled_alike: WeakKeyDictionary[LanguageModel, bool] = WeakKeyDictionary()

Advance = Callable[[int], object]  # is told how many more tokens are done
Summarise = Callable[[Tensor], dict[str, Tensor]]  # of next-token distributions [B, V]


@dataclass(frozen=True)
class FilterSettings:
    """One run of the particle filter. `evaluate.filter_plan` makes these from the settings."""

    particles: int
    resample_below: float  # It resamples when the effective sample is under this share of them.
    seed: int

    def repeated(self, count: int) -> "list[FilterSettings]":
        """Return `count` independent runs with these settings, of which the first is this one."""
        # A user's seed has 32 bits, so no two seeds have a run in common.
        return [replace(self, seed=self.seed + (turn << 32)) for turn in range(count)]


def score_marginal(
    model: LanguageModel, documents: Sequence[EncodedDocument], settings: FilterSettings
) -> dict[str, np.ndarray]:
    """Per word, given the earlier words alone: its loss, p(mention), and the sample's size."""
    return score_runs(model, documents, [settings])[0]


def score_runs(
    model: LanguageModel, documents: Sequence[EncodedDocument], runs: Sequence[FilterSettings]
) -> list[dict[str, np.ndarray]]:
    """`score_marginal` for each of `runs`, in one pass over the text."""
    rows = filtered(model, documents, runs)
    exact, found = exact_losses(model, documents), []
    for run in range(len(runs)):
        own = {name: values[:, run] for name, values in rows.items()}
        found.append(by_word(documents, own | exact))
    return found


def filtered(
    model: LanguageModel,
    documents: Sequence[EncodedDocument],
    runs: Sequence[FilterSettings],
    summarise: Summarise | None = None,
    advance: Advance = int,
) -> dict[str, np.ndarray]:
    """A row per token, with a column per run in `nll_marginal`, `p_mention_marginal` and
    `effective_particles`, and what `summarise` makes of the runs' mean distribution.
    """
    read = _compiled if _can_be_compiled(model.eval()) else _in_torch
    return read(model, documents, runs, summarise, advance)


def _in_torch(
    model: LanguageModel,
    documents: Sequence[EncodedDocument],
    runs: Sequence[FilterSettings],
    summarise: Summarise | None,
    advance: Advance,
) -> dict[str, np.ndarray]:
    def policy(group: list[EncodedDocument]) -> ParticleFilter:
        return ParticleFilter(model, group, *runs, summarise=summarise, advance=advance)

    rows = walk(model, documents, sum(run.particles for run in runs), policy)
    return rows | {name: rows[name].reshape(-1, len(runs)) for name in _BY_RUN}


@torch.inference_mode()
def _compiled(
    model: LanguageModel,
    documents: Sequence[EncodedDocument],
    runs: Sequence[FilterSettings],
    summarise: Summarise | None,
    advance: Advance,
) -> dict[str, np.ndarray]:
    from pipeline.inference.compiled_filter import CompiledFilter

    too_few = [run.resample_below * run.particles for run in runs]
    compiled = CompiledFilter(model, [run.particles for run in runs], too_few)
    rows, done = ColumnFiller(sum(map(len, documents))), 0
    for document in documents:
        for out in compiled.read(document.tokens, _Draws(runs, document), summarise is not None):
            columns = dict(zip(_BY_RUN, out[:3], strict=True))
            if summarise:
                summary = summarise(torch.from_numpy(out.mixture))
                columns |= {name: values.numpy() for name, values in summary.items()}
            rows.fill(done, columns)
            done += len(out.nll)
            advance(len(out.nll))
    return rows.columns


def equations_digest(kind: str) -> str:
    names = kind, "core/entity_model", "core/layers", "core/memory", "core/values"
    return code_digest(PACKAGE / f"models/{name}.py" for name in names)[:16]


def _can_be_compiled(model: LanguageModel) -> bool:
    """Whether it is one of the paper's models, unedited, and gives the same on a few tokens."""
    kind = model.settings.kind
    is_plain = kind in COMPILED_EQUATIONS and type(model.output) is WordSoftmax
    if not (is_plain and can_compile(model.settings.hidden, model.output.weight)):
        return False
    if equations_digest(kind) != COMPILED_EQUATIONS[kind]:
        return False
    if model not in _is_compiled_alike:
        likely = model.output.bias.argsort(descending=True)[:32].numpy()
        tokens = np.random.default_rng(0).choice(likely, 16)
        probe = EncodedDocument(0, tokens, np.empty((0, 3), np.int32), roles=model.roles)
        trial = model, [probe], [FilterSettings(8, 0.5, 0)], None, int
        try:
            ours, its_own = _compiled(*trial), _in_torch(*trial)
            is_alike = all(np.allclose(ours[x], its_own[x], 1e-4, 1e-4) for x in _BY_RUN)
        except (AttributeError, RuntimeError, ValueError):  # its layers are other ones
            is_alike = False
        _is_compiled_alike[model] = is_alike
    return _is_compiled_alike[model]


def draw(log_probs: Tensor, uniform: Tensor) -> Tensor:
    """Invert the distributions [..., C] at `uniform` [..., K]; never an impossible outcome."""
    cumulative = log_probs.exp().cumsum(-1)
    below_one = 1 - torch.finfo(cumulative.dtype).eps
    thresholds = uniform.to(cumulative.dtype).clamp_max(below_one) * cumulative[..., -1:]
    return torch.searchsorted(cumulative, thresholds, right=True)


class _Draws:
    """A document's random numbers. It has its own generators and draws as many at every token, so
    its scores depend neither on later text, nor on other documents, nor on its name.
    """

    def __init__(self, runs: Sequence[FilterSettings], document: EncodedDocument) -> None:
        first = document.tokens[0]
        self._runs = [(run.particles, np.random.default_rng([run.seed, first])) for run in runs]

    def __call__(self, steps: int) -> np.ndarray:
        """[steps, 4, N]: for the referent, the length, yes or no, and resampling.

        Each set is an evenly spaced grid with a random shift, which has less variance than
        independent draws. The first three are dealt to the particles in random order.
        """
        grids = []
        for particles, generator in self._runs:
            raw = generator.random((steps, 4, particles + 1))
            places = raw[..., 1:].argsort(axis=2)
            places[:, 3] = np.arange(particles)
            grids.append((places + raw[..., :1]) / particles)
        return np.concatenate(grids, axis=2)


class ParticleFilter:
    """R independent runs, whose N particles in all stand side by side as a model's hypotheses.

    So the runs share the backbone's step, and the softmax of each entity vector that they have in
    common. Weights are [B, R, P], padded to the P particles of the largest run.
    """

    def __init__(
        self,
        model: LanguageModel,
        documents: list[EncodedDocument],
        settings: FilterSettings,
        *more: FilterSettings,
        summarise: Summarise | None = None,
        advance: Advance = int,
    ) -> None:
        runs = settings, *more
        self._model, self._runs = model, runs
        self._summarise, self._advance = summarise, advance
        self._draws = [_Draws(runs, document) for document in documents]
        sizes = torch.tensor([run.particles for run in runs], device=model.device)[:, None]
        self._index = torch.arange(int(sizes.max()), device=model.device)
        self._firsts, is_real = sizes.cumsum(0) - sizes, self._index < sizes
        self._hypothesis = (self._firsts + self._index).where(is_real, 0)  # [R, P]
        self._place = is_real.flatten().nonzero()[:, 0]  # [N] in a flattened [R, P]
        self._even = (-sizes.double().log()).where(is_real, -torch.inf)
        self._too_few = self._even.new_tensor([run.resample_below * run.particles for run in runs])
        self.log_weights = self._even.expand(len(documents), -1, -1)
        self._drawn: list[Tensor] = []

    def _predict(
        self, text: TextState, memory: Memory, either: Tensor, decisions: Decisions, words: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """log p(`words`) given `either` [B, N, 2] referent, and the summary, if any."""
        if not self._summarise:
            return self._model.word_log_probs(text, memory, either, words), {}
        # The next token's distribution is a mixture over runs, particles, and yes and no.
        log_weights = torch.stack([decisions.log_no, decisions.log_yes], dim=2)
        own = self.log_weights[: len(either)].flatten(1)[:, self._place, None]
        weights = ((log_weights + own).exp() / len(self._runs)).to(text.states.dtype)
        word, probs = self._model.word_log_probs_and_mixture(text, memory, either, words, weights)
        return word, self._summarise(probs)

    def _uniforms(self, lanes: int) -> Tensor:
        """[4, B, N]."""
        if not self._drawn:
            steps = max(1, _DRAWS_AT_ONCE // (lanes * len(self._place)))
            drawn = np.stack([draws(steps) for draws in self._draws[:lanes]], axis=2)
            self._drawn = list(reversed(torch.from_numpy(drawn).to(self._index.device).unbind()))
        return self._drawn.pop()[:, :lanes]

    def __call__(self, text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
        """Outputs are [B, R], or [B] for a single run."""
        model, lanes = self._model, len(words)
        self._advance(lanes)
        for_referent, for_length, for_mention, for_parent = self._uniforms(lanes)

        # Draw an entity and a length from the model, and sum over yes and no exactly.
        decisions = model.next_referent(text, memory)
        referent = draw(decisions.referent, for_referent[..., None])[..., 0]
        length = torch.ones_like(referent)
        if model.has_lengths:
            lengths = model.length_log_probs(text, memory, referent)
            length += draw(lengths, for_length[..., None])[..., 0]
        either = torch.stack([torch.full_like(referent, NONE), referent], dim=2)
        word, further = self._predict(text, memory, either, decisions, words)
        with_no, with_yes = decisions.log_no + word[..., 0], decisions.log_yes + word[..., 1]

        by_particle = torch.stack([torch.logaddexp(with_no, with_yes), decisions.log_yes])
        weighted = self.log_weights[:lanes] + by_particle[..., self._hypothesis]
        log_prob, log_yes = weighted.logsumexp(3)
        after = weighted[0] - log_prob[..., None]
        effective = 1 / (2 * after).exp().sum(2)
        outputs = {
            "nll_marginal": -log_prob.float().squeeze(1),
            "p_mention_marginal": log_yes.exp().float().squeeze(1),
            "effective_particles": effective.float().squeeze(1),
            **further,
        }

        # Resampling comes before the yes/no draw, so that copies of a particle can part ways.
        p_yes, self.log_weights = (with_yes - with_no).sigmoid(), after
        if (thin := (effective < self._too_few)[..., None]).any():
            drawn = draw(after, for_parent[:, self._hypothesis]).where(thin, self._index)
            parents = (self._firsts + drawn).flatten(1)[:, self._place]
            self.log_weights, memory = self._even.where(thin, after), memory.hypotheses(parents)
            p_yes, referent, length = (x.gather(1, parents) for x in (p_yes, referent, length))
        return Step(memory, words, referent.where(for_mention < p_yes, NONE), length, outputs)
