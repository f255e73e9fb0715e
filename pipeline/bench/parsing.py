"""Parsing speed and memory, at the size of OntoNotes and at ten times that."""

import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pipeline.base import layout
from pipeline.bench.isolation import peak_memory_mb
from pipeline.bench.workload import random_document
from pipeline.config import Params
from pipeline.corpus.fetch import fetch_corpus
from pipeline.corpus.parse import parse_corpus
from pipeline.tokens.encoding import EncodedDocument

_WORDS_PER_DOCUMENT, _WORDS_PER_SENTENCE = 460, 20
_WORD_TYPES = 11_535  # with the reserved tokens, the paper's vocabulary
_DISTINCT_DOCUMENTS = 700  # repeated under new names, so that writing the input is quick


def _rows(document: EncodedDocument, row: Callable[[int, str, str], str]) -> str:
    cells = [""] * len(document)
    for first, last, entity in document.mentions:
        cells[first] = f"({entity}"
        cells[last] += ")" if first == last else f"{entity})"
    return "".join(
        row(place := index % _WORDS_PER_SENTENCE, f"word{word}", cell)
        + "\n" * (1 + (place == _WORDS_PER_SENTENCE - 1))
        for index, (word, cell) in enumerate(zip(document.tokens, cells, strict=True))
    )


def _conll(document: EncodedDocument) -> str:
    def row(place: int, word: str, cell: str) -> str:
        middle = "NN   (TOP(S(NP*   lemma   -   -   Speaker#1   *   (ARG0*   *"
        return f"nw/wsj/00/wsj_0001   0 {place:>4} {word:>14}   {middle}   {cell or '-'}"

    return f"#begin document (NAME); part 000\n{_rows(document, row)}#end document\n"


def _conllu(document: EncodedDocument) -> str:
    def row(place: int, word: str, cell: str) -> str:
        middle = "NOUN\tNN\tNumber=Sing\t2\tnsubj\t2:nsubj"
        return f"{place + 1}\t{word}\t{word}\t{middle}\t{f'Entity={cell}' if cell else '_'}"

    return f"# newdoc id = NAME\n# global.Entity = GRP\n{_rows(document, row)}"


def _jsonlines(document: EncodedDocument) -> str:
    sentences = np.char.add("word", document.tokens.astype(str)).reshape(-1, _WORDS_PER_SENTENCE)
    entities = document.mentions[:, 2]
    clusters = [document.mentions[entities == each, :2].tolist() for each in np.unique(entities)]
    return (
        json.dumps({"doc_key": "NAME", "sentences": sentences.tolist(), "clusters": clusters})
        + "\n"
    )


WRITERS = {"conll": _conll, "conllu": _conllu, "jsonlines": _jsonlines}


def write_corpus(path: Path, form: str, words: int) -> None:
    generator, count = np.random.default_rng(0), words // _WORDS_PER_DOCUMENT
    texts = [
        WRITERS[form](random_document(generator, number, _WORDS_PER_DOCUMENT, _WORD_TYPES, 8))
        for number in range(min(count, _DISTINCT_DOCUMENTS))
    ]
    with path.open("w", encoding="utf-8") as file:
        for number in range(count):
            file.write(texts[number % len(texts)].replace("NAME", f"document{number}", 1))


def measure_parsing(source: Path, project: Path, params: Params) -> dict[str, float]:
    """The fetch and parse stages on `source`, which leave their outputs in `project`."""
    corpus = params.corpus.model_copy(update={"source": str(source)})
    start = time.perf_counter()
    fetch_corpus(source, project / layout.SOURCE)
    outputs = project / layout.CORPUS, project / layout.CORPUS_REPORT
    about = parse_corpus(project / layout.SOURCE, corpus, params.mentions, *outputs)
    seconds = time.perf_counter() - start
    words = sum(split["words"] for split in about["splits"].values())
    return {
        "words": words,
        "words_per_second": round(words / seconds),
        "peak_memory_mb": peak_memory_mb(),
    }
