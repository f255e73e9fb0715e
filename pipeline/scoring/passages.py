"""The continuations stage: the generation task of the thesis (sections 6.2.3 and 7.3).

Development passages are cut just before a mention, and each entity model continues them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise, takewhile, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.base import layout
from pipeline.base.files import atomic_file
from pipeline.config import GenerationParams
from pipeline.corpus import tables
from pipeline.inference.model_folder import TrainedModel
from pipeline.inference.sampling import Drawn, SamplingSettings, continue_prompts
from pipeline.text.raw import Token, format_marks
from pipeline.tokens.encoding import FIRST_ENTITY, NEW, NONE, EncodedDocument
from pipeline.tokens.texts import load_split
from pipeline.tokens.words import UNKNOWN

CONTINUATIONS = tables.schema(
    run=pa.string(),
    seed=pa.int64(),
    passage=pa.int32(),
    document=pa.int32(),
    original_is_known=pa.bool_(),  # the mention that was cut off is of an earlier entity
    starts=pa.bool_(),  # each of these four implies the one before
    known=pa.bool_(),
    right=pa.bool_(),
    same_form=pa.bool_(),
    prompt=pa.string(),
    original=pa.string(),
    continuation=pa.string(),
)


class CutPassage(NamedTuple):
    document: EncodedDocument
    mention: int  # the one before which it is cut


def choose_passages(
    documents: Sequence[EncodedDocument], params: GenerationParams
) -> list[CutPassage]:
    """Every document gives one before any gives a second."""
    generator = np.random.default_rng(params.seed)
    options = []
    for index in generator.permutation(len(documents)):
        document = documents[index]
        word_level = document.word_level
        is_word = word_level.roles.starts_word(word_level.tokens) & (
            word_level.tokens != word_level.roles.end
        )
        words_before = (np.cumsum(is_word) - is_word)[word_level.mentions[:, 0]]
        fitting = np.flatnonzero(
            (words_before >= params.min_words) & (words_before <= params.max_words)
        )
        options.append(
            [CutPassage(document, mention) for mention in generator.permutation(fitting)]
        )
    return list(filter(None, chain.from_iterable(zip_longest(*options))))[: params.passages]


def write_continuations(
    models: Iterator[tuple[TrainedModel, int]], corpus: Path, params: GenerationParams, out: Path
) -> None:
    """`models` yields each model with its training seed."""
    rows: list[dict[str, Any]] = []
    for trained, seed in models:
        if trained.model.has_entities:
            passages = choose_passages(
                trained.with_states(load_split(corpus, "dev", trained.vocabulary), layout.STATES),
                params,
            )
            labels = {"run": trained.run.name, "seed": seed}
            rows += [labels | row for row in _continue(trained, passages, params)]
    with atomic_file(out) as draft:
        columns = {name: [row[name] for row in rows] for name in CONTINUATIONS.names}
        tables.write_table(draft, columns, CONTINUATIONS)


def _continue(
    trained: TrainedModel, passages: list[CutPassage], params: GenerationParams
) -> Iterator[dict[str, Any]]:
    prompts = [
        replace(document.before(document.token_span(mention)[0]), number=number)
        for number, (document, mention) in enumerate(passages)
    ]
    settings = SamplingSettings(params.length, params.temperature, params.seed)
    samples = continue_prompts(trained.model, prompts, settings) if prompts else []
    for number, ((document, mention), sample) in enumerate(zip(passages, samples, strict=True)):
        first, last = document.token_span(mention)
        prompt, original = (
            _as_annotated(document, 0, first),
            _as_annotated(document, first, last + 1),
        )
        yield {
            "passage": number,
            "document": document.number,
            **judge_start(sample, original, document.roles.unknown),
            "prompt": _shown(prompt, trained),
            "original": _shown(original, trained),
            "continuation": _shown(sample, trained),
        }


def judge_start(
    sample: list[Drawn], original: list[Drawn], unknown: int | None = UNKNOWN
) -> dict[str, bool]:
    """The sample's first token against the mention that stood there."""
    head, truth = sample[0], original[0]
    starts = head.starts_mention and head.sentence == truth.sentence
    known = starts and not head.is_new
    right = known and not truth.is_new and head.entity == truth.entity
    rest = takewhile(lambda word: word.entity != NONE and not word.starts_mention, sample[1:])
    words = [drawn.tokens for drawn in (head, *rest)]
    return {
        "original_is_known": not truth.is_new,
        "starts": starts,
        "known": known,
        "right": right,
        "same_form": right
        and words == [drawn.tokens for drawn in original]
        and (unknown,) not in words,
    }


def _as_annotated(document: EncodedDocument, start: int, stop: int) -> list[Drawn]:
    labels, is_end = document.labels(), document.tokens == document.roles.end
    sentences = np.cumsum(is_end)
    bounds = start + document.roles.word_bounds(
        document.tokens[start:stop], labels.entity[start:stop]
    )
    return [
        Drawn(
            word=int(document.tokens[token]),
            sentence=int(sentences[token]),
            entity=int(labels.entity[token]),
            is_new=bool(labels.referent[token] == NEW),
            starts_mention=bool(labels.entity[token] != NONE and labels.offset[token] == 0),
            later_pieces=tuple(document.tokens[token + 1 : following].tolist()),
        )
        for token, following in pairwise([*bounds, stop])
        if not is_end[token]
    ]


def _shown(words: list[Drawn], trained: TrainedModel) -> str:
    """As the model sees them, with entities numbered from 1."""
    return format_marks(
        Token(
            trained.vocabulary.join(word.tokens),
            word.sentence,
            None if word.entity == NONE else word.entity - FIRST_ENTITY + 1,
            word.starts_mention,
        )
        for word in words
    )
