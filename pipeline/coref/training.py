"""The stage `train-resolver`: maximising the marginal likelihood of the annotated antecedents.

A corpus says which entity a mention belongs to, but not which earlier mention is its antecedent.
So, as in Lee et al. (2017), the likelihood of a span sums over all earlier mentions of its entity.
The weights are updated once per passage, and a checkpoint is written after each epoch.

`features` is always the folder in which the stage `encode` stored the encoder's states.
Shapes are those of resolver.py: M spans of a passage, N known spans, and K weighed antecedents.
"""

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
from pipeline.coref.evaluation import (
    DocumentsByNumber,
    counts_against_annotation,
    link_outcomes,
    links_by_document,
    platt_scaling,
    stored_states,
)
from pipeline.coref.measures import conll_f1, distinct_entities
from pipeline.coref.resolver import PassageScores, Resolver, ResolverSettings
from pipeline.coref.spans import Passage
from pipeline.corpus.tables import annotated_documents
from pipeline.inference.runtime import for_own_models
from pipeline.project.code_digest import code_digest, imported_files
from pipeline.text.document import Document
from pipeline.tokens.tokeniser import COMMON_WORDS
from pipeline.training.checkpoints import EpochRows, read_checkpoint, write_checkpoint

log = logging.getLogger(__name__)

# A corpus marks singletons only if more than this share of its entities have one mention, since
# a corpus that does not mark them still has a few by mistake.
_STRAY_SINGLETON_SHARE = 0.05
_DOCUMENTS_FOR_STANDARDISING = 20  # At most this many give the mean and spread of the states.
_WARM_UP_SHARE = 0.05  # The learning rate rises during this share of the training.
_RELUCTANCES = (-1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0)  # These are tried for `Resolver.reluctance`.


def train_resolver(
    params: ResolverParams,
    corpus: Path,
    features: Path,
    out: Path,
    checkpoint_root: Path,
    device: torch.device,
) -> None:
    """Train and calibrate a coreference resolver on a parsed corpus, and write it into `out`.

    `features` is the folder of the encoder's stored word vectors. A stopped run goes on from its
    checkpoint under `checkpoint_root`, and gives the same bytes.
    """
    train, dev = annotated_documents(corpus, "train"), annotated_documents(corpus, "dev")
    torch.manual_seed(params.train.seed)
    resolver = _untrained_resolver(params, train, features).to(for_own_models(device))
    optimiser = torch.optim.AdamW(
        resolver.parameters(), weight_decay=params.train.weight_decay, fused=True
    )

    key = _checkpoint_key(resolver, params, corpus)
    checkpoint = checkpoint_root / f"{out.name}-{key}.safetensors"
    history = _restore_checkpoint(checkpoint, resolver, optimiser)
    if history:
        log.info("%s resumes after epoch %d", out.name, len(history))
    for epoch in range(len(history) + 1, params.train.epochs + 1):
        loss = _train_epoch(resolver, optimiser, train, features, params, epoch)
        dev_conll = _conll_on_split(resolver, dev, features)
        history.append({"epoch": epoch, "loss": round(loss, 6), "dev_conll": round(dev_conll, 6)})
        _save_checkpoint(checkpoint, resolver, optimiser, history)
        log.info("%s epoch %2d  loss %.4f  dev_conll %.4f", out.name, epoch, loss, dev_conll)

    _calibrate(resolver, dev, features)
    with atomic_folder(out) as draft:
        resolver.save(draft)
        pd.DataFrame(history).to_csv(draft / "history.csv", index=False, lineterminator="\n")
    checkpoint.unlink(missing_ok=True)


def _untrained_resolver(
    params: ResolverParams, train: DocumentsByNumber, features: Path
) -> Resolver:
    """Return a resolver with random weights, set up for the training documents `train`.

    They decide its genres, and whether it keeps entities with one mention and splits words at
    hyphens. Their word vectors in the folder `features` give the mean and spread that standardise
    its input. Raise UserError if none of their entities has two mentions.
    """
    entity_sizes = [len(cluster) for document in train.values() for cluster in document.clusters()]
    if max(entity_sizes, default=0) < 2:
        raise UserError("The training split has no coreference for a resolver to learn from.")
    about = read_json(features / "about.json")
    word_counts = Counter(word for document in train.values() for word in document.words)
    settings = {
        "encoder": about["encoder"],
        "width": about["width"],
        "model": params.model,
        "genres": sorted({document.genre for document in train.values() if document.genre}),
        "singletons": entity_sizes.count(1) > _STRAY_SINGLETON_SHARE * len(entity_sizes),
        "splits_hyphens": "-" in dict(word_counts.most_common(COMMON_WORDS)),
    }
    resolver = Resolver(validate(ResolverSettings, settings, str(features / "about.json")))

    # The states are standardised by the first chunks of some evenly spaced documents.
    step = math.ceil(len(train) / _DOCUMENTS_FOR_STANDARDISING)
    first_chunks = [
        next(stored_states(features, number)) for number in islice(train, 0, None, step)
    ]
    states = torch.cat(first_chunks).float()  # [words, width]
    resolver.finder.mean = states.mean(0)
    resolver.finder.spread = states.std(0, unbiased=False) + 1e-3
    return resolver


def _train_epoch(
    resolver: Resolver,
    optimiser: torch.optim.Optimizer,
    train: DocumentsByNumber,
    features: Path,
    params: ResolverParams,
    epoch: int,
) -> float:
    """Train on each document once, and return the mean loss per word. `epoch` counts from 1."""
    settings = params.train
    # An epoch seeds itself, so that a resumed run repeats it exactly.
    generator = np.random.default_rng([settings.seed, epoch])
    torch.manual_seed(int(generator.integers(2**62)))
    resolver.train()
    word_count = sum(len(document.words) for document in train.values())
    words_read, total_loss = 0, 0.0
    bar = tqdm(desc=f"epoch {epoch}", total=word_count, unit="word", leave=False, disable=None)
    with bar:
        for number in generator.permutation(list(train)).tolist():
            states = stored_states(features, number)
            for passage, loss in _passage_losses(resolver, train[number], states, params):
                passage_words = len(passage.states)
                # Progress is taken at the passage's middle, so that no update has the rate 0.
                epochs_done = epoch - 1 + (words_read + passage_words / 2) / word_count
                factor = _learning_rate_factor(epochs_done / settings.epochs)
                optimiser.param_groups[0]["lr"] = settings.learning_rate * factor

                optimiser.zero_grad()
                (loss / passage_words).backward()
                torch.nn.utils.clip_grad_norm_(resolver.parameters(), settings.clip_norm)
                optimiser.step()

                words_read += passage_words
                total_loss += loss.item()
                bar.update(passage_words)
                if not math.isfinite(total_loss):
                    raise UserError(
                        f"The resolver diverged in epoch {epoch}. Lower its learning_rate."
                    )
    return total_loss / word_count


def _learning_rate_factor(progress: float) -> float:
    """Return the share of the full learning rate to use when `progress` of the training is done.

    It rises linearly from 0 to 1 during the warm-up, and falls linearly to 0 at a progress of 1.
    """
    return min(progress / _WARM_UP_SHARE, (1 - progress) / (1 - _WARM_UP_SHARE))


# The loss


class AnnotatedSpans:
    """A document's annotated mentions, in which many spans can be looked up at once."""

    def __init__(self, document: Document, device: torch.device) -> None:
        # A span is searched for by one number, its key: first * word count + last.
        self._word_count = len(document.words)
        clusters = distinct_entities(document.clusters(), singletons=True)
        rows = [
            (first * self._word_count + last, entity)
            for entity, cluster in enumerate(clusters, 1)
            for first, last in cluster
        ]
        # This key is higher than any span's, so that every search lands on a row.
        rows.append((self._word_count**2, 0))
        self._keys, self._entities = torch.tensor(sorted(rows), device=device).T.contiguous()

    def entity(self, first: Tensor, last: Tensor) -> Tensor:
        """Return the number of each span's annotated entity, from 1, or 0 if it is no mention.

        `first` and `last` [spans] are positions of words in the document.
        """
        keys = first * self._word_count + last
        rows = torch.searchsorted(self._keys, keys)
        return self._entities[rows] * (self._keys[rows] == keys)


def _passage_losses(
    resolver: Resolver, document: Document, states: Iterator[Tensor], params: ResolverParams
) -> Iterator[tuple[Passage, Tensor]]:
    """Yield each passage of the document with its loss, which is a sum over its spans.

    The loss is `antecedent_loss` plus the weighted cross-entropy of the mention scores.
    """
    annotated = AnnotatedSpans(document, resolver.reluctance.device)
    remembered = None
    # Raw text names no genre or speakers, so training sometimes hides them.
    shows_genre, shows_speakers = (torch.rand(2) >= params.train.hide_metadata).tolist()
    for passage in resolver.passages(document, states):
        if not shows_genre:
            passage = passage._replace(genre=0)
        if not shows_speakers:
            passage = passage._replace(speaker=torch.zeros_like(passage.speaker))
        scores = resolver(passage, remembered)
        loss = antecedent_loss(scores, annotated, params.train.ranking_weight)
        for first, last, logit in scores.mention_logits:
            is_mention = annotated.entity(first + passage.start, last + passage.start) > 0
            mention_loss = functional.binary_cross_entropy_with_logits(
                logit, is_mention.to(logit.dtype), reduction="sum"
            )
            loss = loss + params.train.mention_weight * mention_loss
        remembered = scores.known[-params.model.memory :]
        yield passage, loss


def antecedent_loss(
    scores: PassageScores, annotated: AnnotatedSpans, ranking_weight: float
) -> Tensor:
    """Return -log P(a right antecedent) in nats, summed over a passage's spans, as a scalar.

    The loss under the full scores (eq. 3.4) is added to `ranking_weight` times the loss under the
    rough score, the cheap one that shortlists each span's antecedents. Lee et al. (2018) count
    "none" as right where the rough score has passed over all right antecedents. That rewards it for
    hiding the hard cases, so here it pays for them itself.
    """
    picked, log_probs, rough = scores.antecedents
    known_entities = annotated.entity(scores.known.first, scores.known.last)  # [N]
    anaphor_entities = known_entities[-len(scores.spans) :, None]  # [M, 1]
    # The rough score is finite exactly where the known span is an earlier one.
    is_right = (known_entities == anaphor_entities) & (anaphor_entities > 0) & rough.isfinite()
    has_antecedent = is_right.any(1)  # [M]
    # Column 0, for no antecedent, is right only if none of all N known spans is.
    is_right_choice = torch.cat([~has_antecedent[:, None], is_right.gather(1, picked)], dim=1)
    ranking_loss = _marginal_nll(rough[has_antecedent].log_softmax(1), is_right[has_antecedent])
    return ranking_weight * ranking_loss + _marginal_nll(log_probs, is_right_choice)


def _marginal_nll(log_probs: Tensor, is_right: Tensor) -> Tensor:
    """Return the sum over rows of -log(the total probability of the row's right choices).

    Both arguments are [rows, choices]. A row that has no right choice adds nothing.
    """
    rows = is_right.any(1)
    return -log_probs[rows].masked_fill(~is_right[rows], -torch.inf).logsumexp(1).sum()


# Settings that are fitted on the development split


def _calibrate(resolver: Resolver, dev: DocumentsByNumber, features: Path) -> None:
    """Fit the resolver's bias against linking, and the calibration of its confidence, on `dev`.

    The bias (`reluctance`) is added to the log-probability of having no antecedent, and is chosen
    for the best CoNLL F1. The resolver is changed in place.
    """

    def conll_with(reluctance: float) -> float:
        resolver.reluctance.fill_(reluctance)
        return _conll_on_split(resolver, dev, features)

    resolver.reluctance.fill_(max(_RELUCTANCES, key=conll_with))
    confidence, is_right = link_outcomes(links_by_document(resolver, dev, features))
    calibration = platt_scaling(confidence, is_right)
    resolver.settings = resolver.settings.model_copy(update={"calibration": calibration})


def _conll_on_split(resolver: Resolver, split: DocumentsByNumber, features: Path) -> float:
    """Return the resolver's CoNLL F1 on the documents of `split`, between 0 and 1."""
    document_counts = [
        counts_against_annotation(document, links.clusters(), links.singletons)
        for document, links in links_by_document(resolver, split, features)
    ]
    return float(conll_f1(np.sum(document_counts, axis=0)))


# Checkpoints


def _checkpoint_key(resolver: Resolver, params: ResolverParams, corpus: Path) -> str:
    """Return a hash of the settings, corpus, code and runtime, so only the same run resumes."""
    settings = resolver.settings.model_dump(), params.train.model_dump()
    corpus_and_code = (
        tree_digest(corpus, corpus.glob("*.parquet")),
        code_digest(imported_files([Path(__file__)])),
    )
    runtime = torch.__version__, torch.get_num_threads(), resolver.reluctance.device.type
    facts = json.dumps([settings, corpus_and_code, runtime])
    return hashlib.sha256(facts.encode()).hexdigest()[:24]


def _save_checkpoint(
    path: Path, resolver: Resolver, optimiser: torch.optim.Optimizer, history: EpochRows
) -> None:
    """Write the weights, the optimiser's state and a row for each finished epoch to `path`."""
    # A weight is stored as "model/NAME", and the state of the Nth parameter as "N/NAME".
    tensors = {f"model/{name}": value for name, value in resolver.state_dict().items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in moments.items()}
    write_checkpoint(path, tensors, history)


def _restore_checkpoint(
    path: Path, resolver: Resolver, optimiser: torch.optim.Optimizer
) -> EpochRows:
    """Load a checkpoint into the resolver and the optimiser, and return the training history.

    That has a row per finished epoch, with its loss and its CoNLL F1 on the development split. If
    the file is missing or damaged, nothing is loaded and the list is empty.
    """
    checkpoint = read_checkpoint(path)
    if checkpoint is None:
        return []
    tensors, history = checkpoint
    groups: dict[str, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = value
    resolver.load_state_dict(groups.pop("model"))
    state = {int(index): moments for index, moments in groups.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return history
