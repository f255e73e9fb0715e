"""Documents as CorefUD CoNLL-U, CoNLL-2012 columns or jsonlines."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise, zip_longest
from pathlib import Path

from pipeline.base.errors import InputError, UserError, quoted
from pipeline.base.files import atomic_file
from pipeline.corpus.readers import read_file
from pipeline.text.document import Document


def _sentences(document: Document) -> list[range]:
    return [range(*each) for each in pairwise([*document.sentence_starts, len(document.words)])]


def _brackets(document: Document, label: Callable[[int], str]) -> list[list[str]]:
    """Per word: the mentions that close, inner first, and then those that open, outer first."""
    cells: list[list[str]] = [[] for _ in document.words]
    spans = [
        (first, last, label(entity))
        for entity, cluster in enumerate(document.clusters(), 1)
        for first, last in cluster
    ]
    spans.sort(key=lambda span: (span[0], -span[1]))
    for first, last, name in reversed(spans):
        cells[last] += [f"{name})"] * (first < last)
    for first, last, name in spans:
        cells[first].append(f"({name}" + ")" * (first == last))
    return cells


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def _conllu(document: Document, number: int, origin: str) -> Iterator[str]:
    cells = _brackets(document, lambda entity: f"d{number}e{entity}")  # ids are global in CorefUD
    spaces = document.spacing()
    yield from (f"# newdoc id = {_one_line(document.name)}", "# global.Entity = eid")
    if origin:
        yield f"# meta::annotation = {origin}"
    if document.genre:
        yield f"# meta::genre = {document.genre}"
    for count, sentence in enumerate(_sentences(document), 1):
        yield f"# sent_id = d{number}-{count}"
        if speaker := document.speakers and document.speakers[sentence[0]]:
            yield f"# speaker = {_one_line(speaker)}"
        yield "# text = " + _one_line(
            "".join(document.words[i] + " " * spaces[i] for i in sentence)
        )
        for index, word in enumerate(sentence, 1):
            misc = ["Entity=" + "".join(cells[word])] * bool(cells[word])
            misc += ["SpaceAfter=No"] * (not spaces[word])
            row = [str(index), document.words[word], "_", document.tags[word] or "_", *"_" * 5]
            yield "\t".join([*row, "|".join(misc) or "_"])
        yield ""


def _conll(document: Document, number: int, origin: str) -> Iterator[str]:
    cells = _brackets(document, str)
    name = re.sub(r"^#|\s", "_", document.name or "") or f"document{number}"
    named_part = re.fullmatch(r"(.+)_(0|[1-9][0-9]{0,2})", name)
    name, part = named_part.groups() if named_part else (name, "0")
    if origin and number == 1:  # scorers pass over what stands outside a document
        yield f"# The coreference is {origin}."
    yield f"#begin document ({name}); part {part:0>3}"
    for sentence in _sentences(document):
        for index, word in enumerate(sentence):
            speaker = _one_line((document.speakers and document.speakers[word]) or None) or "-"
            row = [name, part, str(index), document.words[word], document.tags[word] or "-"]
            yield "\t".join([*row, "*", *"---", speaker, "*", "|".join(cells[word]) or "-"])
        yield ""
    yield "#end document"


def _jsonlines(document: Document, number: int, origin: str) -> Iterator[str]:
    def by_sentence(values: list[str]) -> list[list[str]]:
        return [values[each.start : each.stop] for each in _sentences(document)]

    speakers = [name or "-" for name in document.speakers or ["-"] * len(document.words)]
    record = {
        "doc_key": document.name,
        "sentences": by_sentence(document.words),
        "speakers": by_sentence(speakers),
        "pos": by_sentence(document.tags),
        "clusters": document.clusters(),
    }
    yield json.dumps(({"annotation": origin} if origin else {}) | record, ensure_ascii=False)


_FORMS = {
    ".conllu": ("conllu", _conllu),
    ".conll": ("conll", _conll),
    ".jsonl": ("jsonlines", _jsonlines),
}
SUFFIXES = tuple(_FORMS)


def _essence(document: Document) -> int:
    return hash(repr((document.words, document.sentence_starts, document.clusters())))


def write_corpus(documents: Iterable[Document], path: Path, origin: str = "") -> int:
    """In the format that the suffix names. The file appears only if it reads back the same.

    `origin` says where the annotation came from.
    """
    form, lines_of = _FORMS[path.suffix.lower()]
    written = []
    with atomic_file(path) as draft:
        with draft.open("w", encoding="utf-8", newline="") as file:
            for number, document in enumerate(documents, 1):
                file.writelines(f"{line}\n" for line in lines_of(document, number, origin))
                written.append((document.name, _essence(document)))
        for wanted, found in zip_longest(written, read_file(draft, form)):
            if (
                not (wanted and found)
                or isinstance(found, InputError)
                or _essence(found) != wanted[1]
            ):
                raise UserError(
                    f"{path.suffix} cannot hold the document {quoted((wanted or written[-1])[0])}: "
                    "two mentions of one entity cross, or a word has a tab, a line break or outer "
                    "blanks. Write .jsonl instead."
                )
    return len(written)
