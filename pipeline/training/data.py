"""What training a run reads: its tokeniser, and the documents of each of its corpora."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.backbones.core.base import TokenReader, backbone_class
from pipeline.base import layout
from pipeline.config import CorpusInUse, RunSettings, stored_split
from pipeline.corpus.overlap import StoredSplit, split_passage_digests
from pipeline.models.core.kinds import model_class
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.loading import VOCABULARY_FILE, piece_tokeniser_from
from pipeline.tokens.texts import load_split
from pipeline.tokens.tokeniser import Tokeniser
from pipeline.tokens.words import Vocabulary


class TrainingPaths(NamedTuple):
    """Where the outputs of the stages before training are."""

    corpus: Path  # the folder of the main corpus's tables
    vocabulary: Path  # the file of the vocabulary of whole words
    vectors: Path  # the table of pretrained word vectors
    states: Path = layout.STATES  # holds a folder per pretrained network
    corpora: Path = layout.CORPORA  # holds a folder per entry of `corpora`


@dataclass(frozen=True)
class TrainingData:
    """The encoded documents that one run reads with one seed."""

    pretraining: list[tuple[CorpusInUse, list[EncodedDocument]]]  # corpora to read first, in order
    train: list[EncodedDocument]
    dev: list[EncodedDocument]  # the documents on which the best epoch is chosen


def tokeniser_of(run: RunSettings, paths: TrainingPaths) -> Tokeniser:
    """Return the run's tokeniser: its pretrained network's, one of whole words, or of pieces."""
    if run.model.source:
        saved = paths.states / run.model.backbone_options["network"] / VOCABULARY_FILE
        return backbone_class(run.model.backbone).open_tokeniser(saved)
    if run.model.pieces is None:
        return Vocabulary.load(paths.vocabulary)
    names = [entry.name for entry in run.corpora if entry.role == "vocabulary"]
    origin = paths.corpora / names[0] if names else paths.corpus
    return piece_tokeniser_from(origin, paths.corpus, run.model.pieces)


def files_read(run: RunSettings, paths: TrainingPaths) -> list[Path]:
    """Return the paths of the main corpus's tables, and of the vocabulary, that the run reads.

    The files of further corpora are left out, since the run's settings hold their digests.
    """
    files = [paths.corpus / "documents.parquet", paths.corpus / "tokens.parquet"]
    if not (run.model.pieces or run.model.source):
        files.append(paths.vocabulary)
    if model_class(run.model.kind).uses_mentions():
        files.append(paths.corpus / "mentions.parquet")
    return files


def load_data(
    run: RunSettings, seed: int, paths: TrainingPaths, vocabulary: Tokeniser, backbone: TokenReader
) -> TrainingData:
    """Return the run's pretraining, training and development documents, ready for `backbone`.

    Further corpora with the role `train` join the main training split. Those with the role `dev`
    replace the main development split. `seed` picks the documents where only a share is used.
    """
    train = load_split(paths.corpus, "train", vocabulary)
    dev = load_split(paths.corpus, "dev", vocabulary)
    train = share_of(train, run.train.corpus_share, seed)
    train, dev = backbone.prepare(train, dev, paths.states)
    is_fine_tuned = backbone.output_layer and backbone.output_layer.is_tuned

    pretraining, further_dev = [], []
    for entry in run.corpora:
        if entry.role == "vocabulary":
            continue
        documents = load_split(paths.corpora / entry.name, stored_split(entry.role), vocabulary)
        documents = share_of(documents, entry.share, seed)
        # A frozen network can work out its states ahead. Those of a fine-tuned one keep changing.
        if not is_fine_tuned:
            documents = backbone.with_frozen_states(documents)
        if entry.role == "pretrain":
            pretraining.append((entry, documents))
        elif entry.role == "train":
            train += documents
        else:
            further_dev += documents
    return TrainingData(pretraining, train, further_dev if further_dev else dev)


def share_of(documents: list[EncodedDocument], share: float, seed: int) -> list[EncodedDocument]:
    """Return a random choice of whole documents that has at least `share` of all the words.

    They keep their order. With one seed, every run gets the same ones whatever its tokens, and a
    larger share contains each smaller one.
    """
    if share == 1:
        return documents
    order = np.random.default_rng(seed).permutation(len(documents))
    words_so_far = np.cumsum([len(documents[index].word_level.word_starts()) for index in order])
    count = words_so_far.searchsorted(share * words_so_far[-1]) + 1
    return [documents[index] for index in sorted(order[:count])]


def training_text_digests(run: RunSettings, paths: TrainingPaths) -> np.ndarray:
    """Return an array of digests of passages from all of the run's training text.

    A model stores them, so that text which it has seen can be recognised later. Documents outside
    the run's share count too, since they shaped its tokens.
    """
    names = [entry.name for entry in run.corpora if entry.role in ("pretrain", "train")]
    folders = [paths.corpus, *(paths.corpora / name for name in names)]
    return split_passage_digests(*(StoredSplit(folder, "train") for folder in folders))
