"""The train-resolver stage: the marginal likelihood of the gold antecedents, epoch by epoch."""

import hashlib
import json
import logging
import math
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from pipeline.base.errors import UserError
from pipeline.base.files import atomic_folder, read_json, tree_digest
from pipeline.base.validation import validate
from pipeline.config import ResolverParams
from pipeline.coref.evaluation import counted, linked, outcomes, platt_scaling, stored_states
from pipeline.coref.measures import conll, distinct_entities
from pipeline.coref.resolver import PassageScores, Resolver, ResolverSettings
from pipeline.coref.spans import Passage
from pipeline.corpus.tables import annotated_documents
from pipeline.inference.runtime import for_own_models
from pipeline.project.code_digest import code_digest, imported_files
from pipeline.text.document import Document
from pipeline.tokens.tokeniser import COMMON_WORDS
from pipeline.training.checkpoints import EpochRows, read_checkpoint, write_checkpoint

log = logging.getLogger(__name__)

DocumentsByNumber = dict[int, Document]
_STRAY_SINGLETONS = 0.05  # a corpus that marks none still has a few by mistake
_DOCUMENTS_FOR_SPREAD = 20
_WARM_UP = 0.05  # share of the updates
_RELUCTANCES = (-1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0)


def train_resolver(
    params: ResolverParams,
    corpus: Path,
    features: Path,
    out: Path,
    checkpoint_root: Path,
    device: torch.device,
) -> None:
    train, dev = (annotated_documents(corpus, split) for split in ("train", "dev"))
    torch.manual_seed(params.train.seed)
    resolver = _untrained(params, train, features).to(for_own_models(device))
    optimiser = torch.optim.AdamW(
        resolver.parameters(), weight_decay=params.train.weight_decay, fused=True
    )
    checkpoint = checkpoint_root / f"{out.name}-{_key(resolver, params, corpus)}.safetensors"
    if history := _restore(checkpoint, resolver, optimiser):
        log.info("%s resumes after epoch %d", out.name, len(history))
    for epoch in range(len(history) + 1, params.train.epochs + 1):
        loss = _train_epoch(resolver, optimiser, train, features, params, epoch)
        found = _score(resolver, dev, features)
        history.append({"epoch": epoch, "loss": round(loss, 6), "dev_conll": round(found, 6)})
        _save_checkpoint(checkpoint, resolver, optimiser, history)
        log.info("%s epoch %2d  loss %.4f  dev_conll %.4f", out.name, epoch, loss, found)
    _calibrate(resolver, dev, features)
    with atomic_folder(out) as draft:
        resolver.save(draft)
        pd.DataFrame(history).to_csv(draft / "history.csv", index=False, lineterminator="\n")
    checkpoint.unlink(missing_ok=True)


def _calibrate(resolver: Resolver, dev: DocumentsByNumber, features: Path) -> None:
    def with_reluctance(value: float) -> float:
        resolver.reluctance.fill_(value)
        return _score(resolver, dev, features)

    resolver.reluctance.fill_(max(_RELUCTANCES, key=with_reluctance))
    line = platt_scaling(*outcomes(linked(resolver, dev, features)))
    resolver.settings = resolver.settings.model_copy(update={"calibration": line})


def _untrained(params: ResolverParams, train: DocumentsByNumber, features: Path) -> Resolver:
    sizes = [len(cluster) for document in train.values() for cluster in document.clusters()]
    if max(sizes, default=0) < 2:
        raise UserError("The training split has no coreference for a resolver to learn from.")
    about = read_json(features / "about.json")
    words = Counter(word for document in train.values() for word in document.words)
    values = {
        "encoder": about["encoder"],
        "width": about["width"],
        "model": params.model,
        "genres": sorted({document.genre for document in train.values() if document.genre}),
        "singletons": sizes.count(1) > _STRAY_SINGLETONS * len(sizes),
        "splits_hyphens": "-" in dict(words.most_common(COMMON_WORDS)),
    }
    resolver = Resolver(validate(ResolverSettings, values, str(features / "about.json")))
    some = islice(train, 0, None, math.ceil(len(train) / _DOCUMENTS_FOR_SPREAD))
    states = torch.cat([next(stored_states(features, number)) for number in some]).float()
    resolver.finder.mean, resolver.finder.spread = states.mean(0), states.std(0, False) + 1e-3
    return resolver


def _score(resolver: Resolver, split: DocumentsByNumber, features: Path) -> float:
    pairs = linked(resolver, split, features)
    each = [counted(document, links.clusters(), links.singletons) for document, links in pairs]
    return float(conll(np.sum(each, axis=0)))


class Gold:
    """A document's annotated spans, to look others up in."""

    def __init__(self, document: Document, device: torch.device) -> None:
        self._words = len(document.words)
        entities = enumerate(distinct_entities(document.clusters(), singletons=True), 1)
        rows = [(a * self._words + b, entity) for entity, spans in entities for a, b in spans]
        rows.append((self._words**2, 0))  # so that every search lands on a row
        self._keys, self._entities = torch.tensor(sorted(rows), device=device).T.contiguous()

    def entity(self, first: Tensor, last: Tensor) -> Tensor:
        """0 for a span that is no mention."""
        keys = first * self._words + last
        places = torch.searchsorted(self._keys, keys)
        return self._entities[places] * (self._keys[places] == keys)


def antecedent_loss(reading: PassageScores, gold: Gold, ranking_weight: float) -> Tensor:
    """Minus the log of the probability of all right antecedents, by the rough and the full score.

    Lee et al. (2018) count "none" as right where the rough score has passed over all right ones.
    That rewards it for hiding the hard cases, so here it pays for them itself.
    """
    entity = gold.entity(reading.known.first, reading.known.last)
    own, (index, log_probs, rough) = entity[-len(reading.spans) :, None], reading.antecedents
    right = (entity == own) & (own > 0) & rough.isfinite()
    returns = right.any(1)
    offered = torch.cat([~returns[:, None], right.gather(1, index)], dim=1)
    ranking = _surprisal(rough[returns].log_softmax(1), right[returns])
    return ranking_weight * ranking + _surprisal(log_probs, offered)


def _surprisal(log_probs: Tensor, right: Tensor) -> Tensor:
    """Of the right columns together, summed over the rows that have any."""
    rows = right.any(1)
    return -log_probs[rows].masked_fill(~right[rows], -torch.inf).logsumexp(1).sum()


def _losses(
    resolver: Resolver, document: Document, states: Iterator[Tensor], params: ResolverParams
) -> Iterator[tuple[Passage, Tensor]]:
    """Raw text names no genre or speakers, so training sometimes hides them."""
    gold, remembered = Gold(document, resolver.reluctance.device), None
    has_genre, has_speakers = (torch.rand(2) >= params.train.hide_metadata).tolist()
    for whole in resolver.passages(document, states):
        passage = whole._replace(
            genre=whole.genre * has_genre, speaker=whole.speaker * has_speakers
        )
        reading = resolver(passage, remembered)
        loss = antecedent_loss(reading, gold, params.train.ranking_weight)
        for first, last, logit in reading.judged:
            truth = (gold.entity(first + passage.start, last + passage.start) > 0).to(logit.dtype)
            missed = functional.binary_cross_entropy_with_logits(logit, truth, reduction="sum")
            loss = loss + params.train.mention_weight * missed
        remembered = reading.known[-params.model.memory :]
        yield passage, loss


def _train_epoch(
    resolver: Resolver,
    optimiser: torch.optim.Optimizer,
    train: DocumentsByNumber,
    features: Path,
    params: ResolverParams,
    epoch: int,
) -> float:
    """Return the loss per word. An epoch seeds itself, so a resumed run repeats it exactly."""
    settings, generator = params.train, np.random.default_rng([params.train.seed, epoch])
    torch.manual_seed(int(generator.integers(2**62)))
    resolver.train()
    words, read, total = sum(len(each.words) for each in train.values()), 0, 0.0
    with tqdm(desc=f"epoch {epoch}", total=words, unit="word", leave=False, disable=None) as bar:
        for number in generator.permutation(list(train)).tolist():
            states = stored_states(features, number)
            for passage, loss in _losses(resolver, train[number], states, params):
                done = (epoch - 1 + (read + len(passage.states) / 2) / words) / settings.epochs
                share = min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
                optimiser.param_groups[0]["lr"] = settings.learning_rate * share
                optimiser.zero_grad()
                (loss / len(passage.states)).backward()
                torch.nn.utils.clip_grad_norm_(resolver.parameters(), settings.clip_norm)
                optimiser.step()
                read, total = read + len(passage.states), total + loss.item()
                bar.update(len(passage.states))
                if not math.isfinite(total):
                    raise UserError(
                        f"The resolver diverged in epoch {epoch}. Lower its learning_rate."
                    )
    return total / words


def _key(resolver: Resolver, params: ResolverParams, corpus: Path) -> str:
    """A hash of all that decides the trained bytes."""
    facts = (
        (resolver.settings.model_dump(), params.train.model_dump()),
        (
            tree_digest(corpus, corpus.glob("*.parquet")),
            code_digest(imported_files([Path(__file__)])),
        ),
        (torch.__version__, torch.get_num_threads(), resolver.reluctance.device.type),
    )
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]


def _save_checkpoint(
    path: Path, resolver: Resolver, optimiser: torch.optim.Optimizer, history: EpochRows
) -> None:
    tensors = {f"model/{name}": value for name, value in resolver.state_dict().items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in moments.items()}
    write_checkpoint(path, tensors, history)


def _restore(path: Path, resolver: Resolver, optimiser: torch.optim.Optimizer) -> EpochRows:
    if (saved := read_checkpoint(path)) is None:
        return []
    (tensors, history), groups = saved, dict[str, dict[str, Tensor]]()
    for key, value in tensors.items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = value
    resolver.load_state_dict(groups.pop("model"))
    state = {int(index): moments for index, moments in groups.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return history
