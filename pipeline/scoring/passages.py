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

_SCHEMA = tables.schema(
    run=pa.string(),
    seed=pa.int64(),
    passage=pa.int32(),
    document=pa.int32(),
    original_is_known=pa.bool_(),  # `judge_start` explains this column and the next four.
    starts=pa.bool_(),
    known=pa.bool_(),
    right=pa.bool_(),
    same_form=pa.bool_(),
    prompt=pa.string(),
    original=pa.string(),
    continuation=pa.string(),
)


class CutPassage(NamedTuple):
    """The start of a document, up to one of its mentions."""

    document: EncodedDocument
    mention: int  # The index of the mention before which the document is cut.


def write_continuations(
    models: Iterator[tuple[TrainedModel, int]], corpus: Path, params: GenerationParams, out: Path
) -> None:
    """Have each entity model continue development passages, and write a table of them to `out`.

    A passage is cut just before a mention. Its row has the continuation, and says whether that
    opens with a mention of the same entity. `models` yields each model with its training seed.
    Those without entities are skipped.
    """
    rows: list[dict[str, Any]] = []
    for trained, seed in models:
        if not trained.model.has_entities:
            continue
        documents = load_split(corpus, "dev", trained.vocabulary)
        passages = choose_passages(trained.with_states(documents, layout.STATES), params)
        labels = {"run": trained.run.name, "seed": seed}
        rows += [labels | row for row in _continuation_rows(trained, passages, params)]
    with atomic_file(out) as draft:
        columns = {name: [row[name] for row in rows] for name in _SCHEMA.names}
        tables.write_table(draft, columns, _SCHEMA)


def choose_passages(
    documents: Sequence[EncodedDocument], params: GenerationParams
) -> list[CutPassage]:
    """Return up to `params.passages` random starts of documents, each cut just before a mention.

    Each has `min_words` to `max_words` words. Every document that can gives one passage before any
    gives a second.
    """
    generator = np.random.default_rng(params.seed)
    passages_by_document = []
    for index in generator.permutation(len(documents)):
        document = documents[index]
        word_level = document.word_level
        tokens, roles = word_level.tokens, word_level.roles
        is_word = roles.starts_word(tokens) & (tokens != roles.end)
        words_before = (np.cumsum(is_word) - is_word)[word_level.mentions[:, 0]]
        fitting = np.flatnonzero(
            (words_before >= params.min_words) & (words_before <= params.max_words)
        )
        passages_by_document.append(
            [CutPassage(document, mention) for mention in generator.permutation(fitting)]
        )
    in_turns = chain.from_iterable(zip_longest(*passages_by_document))
    return [passage for passage in in_turns if passage is not None][: params.passages]


def _continuation_rows(
    trained: TrainedModel, passages: list[CutPassage], params: GenerationParams
) -> Iterator[dict[str, Any]]:
    """Yield a row per passage, with the text that the model samples to continue it.

    Each passage is cut just before a mention. Its row has the `prompt`, that `original` mention,
    the `continuation`, and the flags of `judge_start`, such as whether the continuation opens with
    a mention of the same entity.
    """
    prompts = [
        replace(document.before(document.token_span(mention)[0]), number=number)
        for number, (document, mention) in enumerate(passages)
    ]
    settings = SamplingSettings(params.length, params.temperature, params.seed)
    samples = continue_prompts(trained.model, prompts, settings) if prompts else []
    for number, ((document, mention), sample) in enumerate(zip(passages, samples, strict=True)):
        first, last = document.token_span(mention)
        prompt = _annotated_words(document, 0, first)
        original = _annotated_words(document, first, last + 1)
        yield {
            "passage": number,
            "document": document.number,
            **judge_start(sample, original, document.roles.unknown),
            "prompt": _marked_text(prompt, trained),
            "original": _marked_text(original, trained),
            "continuation": _marked_text(sample, trained),
        }


def judge_start(
    sample: list[Drawn], original: list[Drawn], unknown: int | None = UNKNOWN
) -> dict[str, bool]:
    """Return five verdicts on how `sample` starts, against the `original` mention that was cut off.

    Each of the last four implies the one before it:

        original_is_known: The original refers to an earlier entity.
        starts: The sample opens with a mention, in the original's sentence.
        known: That mention refers to an earlier entity.
        right: It refers to the original's entity.
        same_form: It has the original's words, and none of them is the token `unknown`.
    """
    head, truth = sample[0], original[0]
    starts = head.starts_mention and head.sentence == truth.sentence
    known = starts and not head.is_new
    right = known and not truth.is_new and head.entity == truth.entity
    rest = takewhile(lambda word: word.entity != NONE and not word.starts_mention, sample[1:])
    words = [drawn.tokens for drawn in (head, *rest)]
    has_same_words = words == [drawn.tokens for drawn in original] and (unknown,) not in words
    return {
        "original_is_known": not truth.is_new,
        "starts": starts,
        "known": known,
        "right": right,
        "same_form": right and has_same_words,
    }


def _annotated_words(document: EncodedDocument, start: int, stop: int) -> list[Drawn]:
    """Return the words in the tokens `start:stop`, each with its sentence and annotated entity."""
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


def _marked_text(words: list[Drawn], trained: TrainedModel) -> str:
    """Return `words` as the model spells them, with mentions in brackets numbered from 1."""
    return format_marks(
        Token(
            trained.vocabulary.join(word.tokens),
            word.sentence,
            None if word.entity == NONE else word.entity - FIRST_ENTITY + 1,
            word.starts_mention,
        )
        for word in words
    )
