"""What a run reads: its tokeniser, and the documents of each of its corpora."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.backbones.core.base import TokenReader, backbone_class
from pipeline.base import layout
from pipeline.config import CorpusInUse, RunSettings, stored_split
from pipeline.corpus.overlap import StoredSplit, split_digests
from pipeline.models.core.kinds import model_class
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.loading import VOCABULARY_FILE, pieces_from
from pipeline.tokens.texts import load_split
from pipeline.tokens.tokeniser import Tokeniser
from pipeline.tokens.words import Vocabulary

Documents = list[EncodedDocument]


class Inputs(NamedTuple):
    corpus: Path
    vocabulary: Path
    vectors: Path
    states: Path = layout.STATES
    corpora: Path = layout.CORPORA


@dataclass(frozen=True)
class TrainingData:
    earlier: list[tuple[CorpusInUse, Documents]]  # with the role pretrain, in order
    train: Documents
    dev: Documents


def tokeniser_of(run: RunSettings, inputs: Inputs) -> Tokeniser:
    if run.model.source:
        saved = inputs.states / run.model.backbone_options["network"] / VOCABULARY_FILE
        return backbone_class(run.model.backbone).open_tokeniser(saved)
    if run.model.pieces is None:
        return Vocabulary.load(inputs.vocabulary)
    fixed = (inputs.corpora / each.name for each in run.corpora if each.role == "vocabulary")
    return pieces_from(next(fixed, inputs.corpus), inputs.corpus, run.model.pieces)


def files_read(run: RunSettings, inputs: Inputs) -> list[Path]:
    """Apart from those of `corpora`, whose digests are in the run's settings."""
    files = [inputs.corpus / "documents.parquet", inputs.corpus / "tokens.parquet"]
    if not (run.model.pieces or run.model.source):
        files.append(inputs.vocabulary)
    if model_class(run.model.kind).uses_mentions():
        files.append(inputs.corpus / "mentions.parquet")
    return files


def load_data(
    run: RunSettings, seed: int, inputs: Inputs, vocabulary: Tokeniser, backbone: TokenReader
) -> TrainingData:
    train, dev = (load_split(inputs.corpus, split, vocabulary) for split in ("train", "dev"))
    train = share_of(train, run.train.corpus_share, seed)
    train, dev = backbone.prepare(train, dev, inputs.states)
    is_tuned = backbone.output_layer and backbone.output_layer.is_tuned
    earlier, own_dev = [], []
    for entry in (each for each in run.corpora if each.role != "vocabulary"):
        whole = load_split(inputs.corpora / entry.name, stored_split(entry.role), vocabulary)
        documents = share_of(whole, entry.share, seed)
        if not is_tuned:
            documents = backbone.with_readings(documents)
        if entry.role == "pretrain":
            earlier.append((entry, documents))
        elif entry.role == "train":
            train += documents
        else:
            own_dev += documents
    return TrainingData(earlier, train, own_dev or dev)


def learned_digests(run: RunSettings, inputs: Inputs) -> np.ndarray:
    """Of all its training text. Documents outside its `share` count, as they shaped its tokens."""
    more = (
        inputs.corpora / each.name for each in run.corpora if each.role in ("pretrain", "train")
    )
    return split_digests(*(StoredSplit(corpus, "train") for corpus in (inputs.corpus, *more)))


def share_of(documents: Documents, share: float, seed: int) -> Documents:
    """Whole documents with at least this share of the words. With one seed, every run gets the
    same ones whatever its tokens, and a larger share holds each smaller one.
    """
    if share == 1:
        return documents
    order = np.random.default_rng(seed).permutation(len(documents))
    words = np.cumsum([len(documents[index].outline.word_starts()) for index in order])
    return [
        documents[index] for index in sorted(order[: words.searchsorted(share * words[-1]) + 1])
    ]
