"""Documents as CorefUD CoNLL-U, CoNLL-2012 columns or jsonlines."""

import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise, zip_longest
from pathlib import Path

from pipeline.base.errors import InputError, UserError, quoted
from pipeline.base.files import atomic_file
from pipeline.corpus.readers import read_file
from pipeline.text.document import Document, Mention, Trees, head_of, nodes_of

log = logging.getLogger(__name__)

_UNIVERSAL_TAGS = frozenset(
    "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()  # noqa: SIM905
)


def _sentences(document: Document) -> list[range]:
    return [range(*each) for each in pairwise([*document.sentence_starts, len(document.words)])]


def _brackets(
    document: Document, prefix: str = "", fields: Callable[[Mention], str] = lambda _: ""
) -> list[list[str]]:
    """Return each word's brackets, in CorefUD's order.

    Longer mentions close, inner first, and then open, outer first. One-word mentions come last
    if a longer one opens on their word, and otherwise first.
    """
    closing, opening, single = (defaultdict[int, list[str]](list) for _ in range(3))
    numbers: dict[str, int] = {}
    with_words = sorted(each for each in document.mentions if each.first <= each.last)
    for mention in with_words:
        numbers.setdefault(mention.label, len(numbers) + 1)
    for mention in sorted(with_words, key=lambda each: (each.first, -each.last)):
        name = f"{prefix}{numbers[mention.label]}"
        if mention.first == mention.last:
            single[mention.first].append(f"({name}{fields(mention)})")
        else:
            opening[mention.first].append(f"({name}{fields(mention)}")
            closing[mention.last].insert(0, f"{name})")
    return [
        closing[word] + opening[word] + single[word]
        if opening[word]
        else single[word] + closing[word]
        for word in range(len(document.words))
    ]


def _head_field(mention: Mention, trees: Trees | None) -> str:
    head = head_of(mention, nodes_of(mention, trees), trees)
    return "" if head is None or head % 1 else f"--{int(head) - mention.first + 1}"


def _with_mentions_inside_sentences(document: Document) -> Document:
    """CorefUD's tools load no mention that crosses a sentence's end, so such sentences join."""
    inside = {word for each in document.mentions for word in range(each.first + 1, each.last + 1)}
    starts, trees = document.sentence_starts, document.trees
    kept = [number for number, start in enumerate(starts) if start not in inside]
    trees = trees and replace(trees, sentence_ids=[trees.sentence_ids[each] for each in kept])
    return replace(document, sentence_starts=[starts[each] for each in kept], trees=trees)


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def _conllu(document: Document, number: int, origin: str) -> Iterator[str]:
    spaces, trees = document.spacing(), document.trees
    # Ids are global in CorefUD.
    cells = _brackets(document, f"d{number}e", lambda mention: _head_field(mention, trees))
    yield f"# newdoc id = {_one_line(document.name)}"
    yield "# global.Entity = eid-etype-head-other"
    if origin:
        yield f"# meta::annotation = {origin}"
    if document.genre:
        yield f"# meta::genre = {document.genre}"
    for count, sentence in enumerate(_sentences(document), 1):
        yield f"# sent_id = {(trees and trees.sentence_ids[count - 1]) or f'd{number}-{count}'}"
        if speaker := document.speakers and document.speakers[sentence[0]]:
            yield f"# speaker = {_one_line(speaker)}"
        yield "# text = " + _one_line(
            "".join(document.words[i] + " " * spaces[i] for i in sentence)
        )
        for index, word in enumerate(sentence, 1):
            misc = ["Entity=" + "".join(cells[word])] * bool(cells[word])
            misc += ["SpaceAfter=No"] * (not spaces[word])
            tag, arc = document.tags[word] or "_", ["_", "_"]
            if trees and (parent := trees.parents[word]) is not None:
                arc = [str(parent - sentence[0] + 1 if parent >= 0 else 0), trees.relations[word]]
            tags = [tag, "_"] if tag in _UNIVERSAL_TAGS else ["_", tag]
            row = [str(index), document.words[word], "_", *tags, "_", *arc, "_"]
            yield "\t".join([*row, "|".join(misc) or "_"])
        yield ""


def _conll(document: Document, number: int, origin: str) -> Iterator[str]:
    cells = _brackets(document)
    name = re.sub(r"^#|\s", "_", document.name or "") or f"document{number}"
    named_part = re.fullmatch(r"(.+)_(0|[1-9][0-9]{0,2})", name)
    name, part = named_part.groups() if named_part else (name, "0")
    if origin and number == 1:  # scorers pass over what stands outside a document
        yield f"# The coreference is {origin}."
    yield f"#begin document {document.header or f'({name}); part {part:0>3}'}"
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


def _changes(given: Document, written: Document) -> dict[str, int]:
    joined = len(given.sentence_starts) - len(written.sentence_starts)
    return {
        "Joined %d sentence(s) to the one before, since a mention runs across both.": joined,
        "Left out %d zero mention(s), which have no words.": sum(
            each.first > each.last for each in given.mentions
        ),
        "Wrote %d discontinuous mention(s) from their first word to their last.": sum(
            each.discontinuous for each in given.mentions
        ),
    }


def write_corpus(documents: Iterable[Document], path: Path, origin: str = "") -> int:
    """In the format that the suffix names. The file appears only if it reads back the same.

    `origin` says where the annotation came from.
    """
    form, lines_of = _FORMS[path.suffix.lower()]
    written, changes = [], Counter[str]()
    with atomic_file(path) as draft:
        with draft.open("w", encoding="utf-8", newline="") as file:
            for number, given in enumerate(documents, 1):
                document = _with_mentions_inside_sentences(given) if form == "conllu" else given
                changes.update(_changes(given, document))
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
    for message, count in (+changes).items():
        log.warning(message, count)
    return len(written)
