"""The `marginal` protocol: p(words), with the decisions summed out by a particle filter.

A *particle* is one guess at all decisions so far. Particles share the backbone's states and differ
only in entity memory. At the token x, particle i with weight w_i draws a referent e_i, and sums
over whether x is in a mention (yes) or not (no):

    a_i = p_i(no) p_i(x | no) + p_i(yes) p_i(x | e_i)
    p(x | earlier tokens) is estimated as sum_i w_i a_i
    w_i <- w_i a_i / sum_j w_j a_j

A *run* is an independent set of particles. It is resampled when its effective sample size,
1 / sum_i w_i^2, gets too small.

The product of the per-token estimates is unbiased for p(words), so the perplexity errs high. A
model that can sum its decisions out itself gives p(words) exactly, and the filter only forecasts
its mentions.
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
# These outputs have a value for each run of the filter.
_BY_RUN = "nll_marginal", "p_mention_marginal", "effective_particles"
# The code whose equations the compiled filter repeats, by `equations_digest`.
COMPILED_EQUATIONS = {
    "yanglm": "3e8483576407f24c",
    "setlm": "7215cc20e9873542",
    "entitynlm": "c70fedb7154a66dd",
}
# This remembers whether the compiled filter agreed with the torch one on a model.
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
        """Return `count` copies of these particle filter settings, each with its own random seed.

        The first keeps the present seed.
        """
        # A user's seed has 32 bits, so no two seeds have a run in common.
        return [replace(self, seed=self.seed + (turn << 32)) for turn in range(count)]


def score_marginal(
    model: LanguageModel, documents: Sequence[EncodedDocument], settings: FilterSettings
) -> dict[str, np.ndarray]:
    """Return each word's loss with entity labels summed out, by one run of the particle filter.

    The columns have a row per word and per sentence end. They are the loss `nll_marginal` in nats,
    the probability `p_mention_marginal` of being in a mention, and the sample size
    `effective_particles`. No row depends on later words.
    """
    return score_runs(model, documents, [settings])[0]


def score_runs(
    model: LanguageModel, documents: Sequence[EncodedDocument], runs: Sequence[FilterSettings]
) -> list[dict[str, np.ndarray]]:
    """Return, for each of the particle filter's `runs`, each word's loss with labels summed out.

    Each has the columns of `score_marginal`. All come from one pass over the documents.
    """
    rows = filtered(model, documents, runs)
    exact, scores = exact_losses(model, documents), []
    for run in range(len(runs)):
        of_run = {name: values[:, run] for name, values in rows.items()}
        scores.append(by_word(documents, of_run | exact))
    return scores


def filtered(
    model: LanguageModel,
    documents: Sequence[EncodedDocument],
    runs: Sequence[FilterSettings],
    summarise: Summarise | None = None,
    advance: Advance = int,
) -> dict[str, np.ndarray]:
    """Return each token's loss in nats with entity labels summed out, by the particle filter.

    The loss `nll_marginal`, the probability `p_mention_marginal` of being in a mention, and the
    sample size `effective_particles` are each [token, run], for all `documents` and the independent
    `runs`. `summarise` adds what it makes of the runs' mean next-token distribution. `advance` is
    told how many more tokens are done. The compiled filter does the work where it can, and else
    torch.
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
    """Return each token's loss in nats with entity labels summed out, by a filter in PyTorch.

    This particle filter goes a token at a time, by the model's own methods. The columns, such as
    the loss `nll_marginal` [token, independent run], and the arguments are those of `filtered`.
    """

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
    """Return each token's loss in nats with entity labels summed out, by the compiled filter.

    This particle filter goes a document at a time. The columns, such as the loss `nll_marginal`
    [token, independent run], and the arguments are those of `filtered`.
    """
    from pipeline.inference.compiled_filter import CompiledFilter

    resampling_thresholds = [run.resample_below * run.particles for run in runs]
    compiled = CompiledFilter(model, [run.particles for run in runs], resampling_thresholds)
    rows, done = ColumnFiller(sum(map(len, documents))), 0
    for document in documents:
        for chunk in compiled.read(document.tokens, _Draws(runs, document), summarise is not None):
            columns = dict(zip(_BY_RUN, chunk[:3], strict=True))
            if summarise:
                summary = summarise(torch.from_numpy(chunk.mixture))
                columns |= {name: values.numpy() for name, values in summary.items()}
            rows.fill(done, columns)
            done += len(chunk.nll)
            advance(len(chunk.nll))
    return rows.columns


def equations_digest(kind: str) -> str:
    """Return 16 hex digits that identify the code of the model `kind` and the layers it uses."""
    names = kind, "core/entity_model", "core/layers", "core/memory", "core/values"
    return code_digest(PACKAGE / f"models/{name}.py" for name in names)[:16]


def _can_be_compiled(model: LanguageModel) -> bool:
    """Return whether the compiled filter can stand in for the torch one on this model.

    It must be one of the paper's models, unedited, and both must agree on a short trial text.
    """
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
            compiled_rows, torch_rows = _compiled(*trial), _in_torch(*trial)
            is_alike = all(
                np.allclose(compiled_rows[name], torch_rows[name], 1e-4, 1e-4) for name in _BY_RUN
            )
        except (AttributeError, RuntimeError, ValueError):  # its layers are other ones
            is_alike = False
        _is_compiled_alike[model] = is_alike
    return _is_compiled_alike[model]


def draw(log_probs: Tensor, uniform: Tensor) -> Tensor:
    """Return indices of outcomes sampled from each distribution in `log_probs` [..., outcome].

    `uniform` [..., draw] has a random number in [0, 1) per draw, and the result has that shape.
    Each index is where the cumulative sum passes its number. The distributions need not be
    normalised. An outcome of probability zero is never drawn.
    """
    cumulative = log_probs.exp().cumsum(-1)
    below_one = 1 - torch.finfo(cumulative.dtype).eps
    thresholds = uniform.to(cumulative.dtype).clamp_max(below_one) * cumulative[..., -1:]
    return torch.searchsorted(cumulative, thresholds, right=True)


class _Draws:
    """A source of the filter's random numbers for one document.

    It has its own generators and draws as many numbers at every token, so the document's scores
    depend neither on later text, nor on other documents, nor on its name.
    """

    def __init__(self, runs: Sequence[FilterSettings], document: EncodedDocument) -> None:
        first = document.tokens[0]
        self._runs = [(run.particles, np.random.default_rng([run.seed, first])) for run in runs]

    def __call__(self, steps: int) -> np.ndarray:
        """Return uniform numbers [steps, 4, N] for the N particles of all runs.

        The four sets are for the referent, the length, yes or no, and resampling. Each is an evenly
        spaced grid with a random shift, which has less variance than independent draws. The first
        three are dealt to the particles in random order.
        """
        grids = []
        for particles, generator in self._runs:
            raw = generator.random((steps, 4, particles + 1))
            places = raw[..., 1:].argsort(axis=2)
            places[:, 3] = np.arange(particles)
            grids.append((places + raw[..., :1]) / particles)
        return np.concatenate(grids, axis=2)


class ParticleFilter:
    """The policy that runs R independent particle filters on each of B documents.

    Their N particles in all stand side by side as a model's hypotheses. So the runs share the
    backbone's step, and the softmax of each entity vector that they have in common. `log_weights`
    is [B, R, P], padded with -inf to the P particles of the largest run.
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
        # The model sees a flat row of N particles, and the weights are a padded grid [R, P].
        # `_hypothesis` maps the grid to the row, and `_place` maps the row to the grid.
        self._run_starts, is_real = sizes.cumsum(0) - sizes, self._index < sizes
        self._hypothesis = (self._run_starts + self._index).where(is_real, 0)  # [R, P]
        self._place = is_real.flatten().nonzero()[:, 0]  # [N] in a flattened [R, P]
        self._equal_log_weights = (-sizes.double().log()).where(is_real, -torch.inf)
        self._resampling_thresholds = self._equal_log_weights.new_tensor(
            [run.resample_below * run.particles for run in runs]
        )
        self.log_weights = self._equal_log_weights.expand(len(documents), -1, -1)
        self._drawn: list[Tensor] = []

    def _predict(
        self,
        text: TextState,
        memory: Memory,
        no_and_yes: Tensor,
        decisions: Decisions,
        words: Tensor,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the next token's log probability outside and inside a mention, and a summary.

        `words` has that token's id for each document. The log probabilities are [document,
        particle, 2], as is `no_and_yes`, which holds NONE (no mention) and each particle's drawn
        referent. The summary has measures of the whole next-token distribution, such as its
        entropy, and is empty if none was asked for.
        """
        if not self._summarise:
            return self._model.word_log_probs(text, memory, no_and_yes, words), {}
        # The next token's distribution is a mixture over runs, particles, and yes and no.
        log_weights = torch.stack([decisions.log_no, decisions.log_yes], dim=2)
        particle_log_weights = self.log_weights[: len(no_and_yes)].flatten(1)[:, self._place, None]
        weights = ((log_weights + particle_log_weights).exp() / len(self._runs)).to(
            text.states.dtype
        )
        word_log_probs, probs = self._model.word_log_probs_and_mixture(
            text, memory, no_and_yes, words, weights
        )
        return word_log_probs, self._summarise(probs)

    def _uniforms(self, lanes: int) -> Tensor:
        """Return the next token's uniform random numbers for the first `lanes` documents.

        They are [4, document, particle]. The four are for drawing the referent, the mention's
        length, whether there is a mention, and the resampling.
        """
        if not self._drawn:
            steps = max(1, _DRAWS_AT_ONCE // (lanes * len(self._place)))
            drawn = np.stack([draws(steps) for draws in self._draws[:lanes]], axis=2)
            self._drawn = list(reversed(torch.from_numpy(drawn).to(self._index.device).unbind()))
        return self._drawn.pop()[:, :lanes]

    def __call__(self, text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
        """Return each particle's decisions for `words` [B], and update the weights.

        The step's outputs are [B, R], or [B] for a single run. Any summary is [B, ...].
        """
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
        no_and_yes = torch.stack([torch.full_like(referent, NONE), referent], dim=2)
        word_log_probs, summary = self._predict(text, memory, no_and_yes, decisions, words)
        with_no, with_yes = (
            decisions.log_no + word_log_probs[..., 0],
            decisions.log_yes + word_log_probs[..., 1],
        )

        # The weighted sums over particles give log p(word) and log p(yes), each [B, R].
        by_particle = torch.stack([torch.logaddexp(with_no, with_yes), decisions.log_yes])
        weighted = self.log_weights[:lanes] + by_particle[..., self._hypothesis]
        log_prob, log_yes = weighted.logsumexp(3)
        posterior = weighted[0] - log_prob[..., None]
        # The effective sample size is 1 / sum of the squared weights.
        effective = 1 / (2 * posterior).exp().sum(2)
        outputs = {
            "nll_marginal": -log_prob.float().squeeze(1),
            "p_mention_marginal": log_yes.exp().float().squeeze(1),
            "effective_particles": effective.float().squeeze(1),
            **summary,
        }

        # Resampling comes before the yes/no draw, so that copies of a particle can part ways.
        # By Bayes' rule, p(yes | word) = sigmoid(log p(yes, word) - log p(no, word)).
        p_yes, self.log_weights = (with_yes - with_no).sigmoid(), posterior
        must_resample = (effective < self._resampling_thresholds)[..., None]
        if must_resample.any():
            drawn = draw(posterior, for_parent[:, self._hypothesis]).where(
                must_resample, self._index
            )
            parents = (self._run_starts + drawn).flatten(1)[:, self._place]
            self.log_weights, memory = (
                self._equal_log_weights.where(must_resample, posterior),
                memory.hypotheses(parents),
            )
            p_yes, referent, length = (
                values.gather(1, parents) for values in (p_yes, referent, length)
            )
        return Step(memory, words, referent.where(for_mention < p_yes, NONE), length, outputs)
