"""Writing documents as CorefUD's CoNLL-U, as CoNLL-2012 columns or as jsonlines.

The modules in `readers/` describe these formats. In all three, a mention includes its last word.
"""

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

# These tags go into CoNLL-U's column UPOS, and all others into XPOS.
_UNIVERSAL_TAGS = frozenset(
    "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()  # noqa: SIM905
)
# The readers name part 1 of the CoNLL-2012 document `x` as `x_1`.
_NAME_WITH_PART = re.compile(r"(.+)_(0|[1-9][0-9]{0,2})")


def write_corpus(documents: Iterable[Document], path: Path, origin: str = "") -> int:
    """Write documents in the format that the path's suffix names, and return how many there were.

    `origin` is a phrase that says where the annotation came from, for the file's header. The file
    appears only if it reads back the same, and otherwise UserError is raised. Changes that the
    format forces on the documents are logged as warnings.
    """
    format_name, document_lines = _WRITERS[path.suffix.lower()]
    names_and_hashes = []
    changes: Counter[str] = Counter()
    with atomic_file(path) as draft:
        with draft.open("w", encoding="utf-8", newline="") as file:
            for number, original in enumerate(documents, 1):
                document = original
                if format_name == "conllu":
                    document = _with_mentions_inside_sentences(original)
                changes.update(_count_changes(original, document))
                file.writelines(f"{line}\n" for line in document_lines(document, number, origin))
                names_and_hashes.append((document.name, _content_hash(document)))
        _check_reads_back(draft, format_name, names_and_hashes, path.suffix)
    for message, count in changes.items():
        if count > 0:
            log.warning(message, count)
    return len(names_and_hashes)


def _check_reads_back(
    path: Path, format_name: str, names_and_hashes: list[tuple[str | None, int]], suffix: str
) -> None:
    """Raise UserError unless the file holds exactly the documents with these content hashes."""
    for written, read_back in zip_longest(names_and_hashes, read_file(path, format_name)):
        if (
            written is None
            or read_back is None
            or isinstance(read_back, InputError)
            or _content_hash(read_back) != written[1]
        ):
            # If more documents are read than were written, the last one is blamed.
            name, _ = written or names_and_hashes[-1]
            raise UserError(
                f"{suffix} cannot hold the document {quoted(name)}: "
                "two mentions of one entity cross, or a word has a tab, a line break or outer "
                "blanks. Write .jsonl instead."
            )


def _content_hash(document: Document) -> int:
    """Return a hash of the words, sentences and clusters, to compare within this process."""
    return hash(repr((document.words, document.sentence_starts, document.clusters())))


def _count_changes(original: Document, written: Document) -> dict[str, int]:
    """Return counts of the joined sentences, lost mentions and filled gaps that writing causes.

    Each key is a warning with `%d` for its count, such as "Left out %d zero mention(s), ...". A
    filled gap is a discontinuous mention that is written from its first word to its last.
    """
    joined = len(original.sentence_starts) - len(written.sentence_starts)
    without_words = sum(mention.first > mention.last for mention in original.mentions)
    discontinuous = sum(mention.discontinuous for mention in original.mentions)
    return {
        "Joined %d sentence(s) to the one before, since a mention runs across both.": joined,
        "Left out %d zero mention(s), which have no words.": without_words,
        "Wrote %d discontinuous mention(s) from their first word to their last.": discontinuous,
    }


def _with_mentions_inside_sentences(document: Document) -> Document:
    """Return a copy in which sentences that a mention runs across are joined into one.

    CorefUD's tools load no mention that crosses a sentence's end.
    """
    continues_mention = {
        position
        for mention in document.mentions
        for position in range(mention.first + 1, mention.last + 1)
    }
    starts, trees = document.sentence_starts, document.trees
    kept = [sentence for sentence, start in enumerate(starts) if start not in continues_mention]
    if trees:
        trees = replace(trees, sentence_ids=[trees.sentence_ids[sentence] for sentence in kept])
    return replace(document, sentence_starts=[starts[sentence] for sentence in kept], trees=trees)


def _conllu_lines(document: Document, number: int, origin: str) -> Iterator[str]:
    """Yield the CoNLL-U lines of a file's `number`th document, counted from 1."""
    space_after, trees = document.spacing(), document.trees
    # An entity's id must be unique in the whole file, so it starts with the document's number.
    brackets = _brackets_by_word(
        document, f"d{number}e", lambda mention: _head_field(mention, trees)
    )
    yield f"# newdoc id = {_one_line(document.name)}"
    yield "# global.Entity = eid-etype-head-other"
    if origin:
        yield f"# meta::annotation = {origin}"
    if document.genre:
        yield f"# meta::genre = {document.genre}"
    for index, sentence in enumerate(_sentence_ranges(document)):
        sentence_id = trees.sentence_ids[index] if trees else None
        yield f"# sent_id = {sentence_id or f'd{number}-{index + 1}'}"
        if document.speakers and (speaker := document.speakers[sentence[0]]):
            yield f"# speaker = {_one_line(speaker)}"
        text = "".join(
            document.words[position] + (" " if space_after[position] else "")
            for position in sentence
        )
        yield f"# text = {_one_line(text)}"
        for position in sentence:
            yield _conllu_row(
                document, position, sentence[0], brackets[position], space_after[position]
            )
        yield ""


def _conllu_row(
    document: Document, position: int, sentence_start: int, brackets: list[str], space_after: bool
) -> str:
    """Return the ten tab-separated CoNLL-U columns of the word at `position`."""
    tag = document.tags[position] or "_"
    upos, xpos = (tag, "_") if tag in _UNIVERSAL_TAGS else ("_", tag)
    head, relation = "_", "_"
    if document.trees and (parent := document.trees.parents[position]) is not None:
        # CoNLL-U counts a sentence's words from 1, and gives its root the head 0.
        head = str(parent - sentence_start + 1 if parent >= 0 else 0)
        relation = document.trees.relations[position]
    attributes = []
    if brackets:
        attributes.append("Entity=" + "".join(brackets))
    if not space_after:
        attributes.append("SpaceAfter=No")
    word_id, word = str(position - sentence_start + 1), document.words[position]
    misc = "|".join(attributes) or "_"
    return "\t".join([word_id, word, "_", upos, xpos, "_", head, relation, "_", misc])


def _head_field(mention: Mention, trees: Trees | None) -> str:
    """Return the fields after a CorefUD bracket's id, such as `--2` if the second word is the head.

    The entity's type is left empty. The result is "" if the head is unknown or an empty node.
    """
    head = head_of(mention, nodes_of(mention, trees), trees)
    if head is None or head % 1 != 0:
        return ""
    return f"--{int(head) - mention.first + 1}"


def _conll_lines(document: Document, number: int, origin: str) -> Iterator[str]:
    """Yield the CoNLL-2012 lines of a file's `number`th document, counted from 1."""
    brackets = _brackets_by_word(document)
    # The name is each row's first column, so it may neither hold a blank nor start a comment.
    name = re.sub(r"^#|\s", "_", document.name or "") or f"document{number}"
    name_with_part = _NAME_WITH_PART.fullmatch(name)
    name, part = name_with_part.groups() if name_with_part else (name, "0")
    if origin and number == 1:  # Scorers pass over what stands outside a document.
        yield f"# The coreference is {origin}."
    yield f"#begin document {document.header or f'({name}); part {part:0>3}'}"
    for sentence in _sentence_ranges(document):
        for index, position in enumerate(sentence):
            word, tag = document.words[position], document.tags[position] or "-"
            speaker = _one_line(document.speakers[position]) if document.speakers else ""
            coreference = "|".join(brackets[position]) or "-"
            # The parse, lemma, frameset, word sense and named entities are left empty.
            columns = [name, part, str(index), word, tag, "*", "-", "-", "-", speaker or "-", "*"]
            yield "\t".join([*columns, coreference])
        yield ""
    yield "#end document"


def _jsonlines_lines(document: Document, number: int, origin: str) -> Iterator[str]:
    """Yield the one line of JSON that holds a document. This format has no use for `number`."""

    def by_sentence(values: list[str]) -> list[list[str]]:
        return [values[sentence.start : sentence.stop] for sentence in _sentence_ranges(document)]

    if document.speakers:
        speakers = [speaker or "-" for speaker in document.speakers]
    else:
        speakers = ["-"] * len(document.words)
    # The origin comes first, because readers look for it only at a file's start.
    record: dict[str, object] = {"annotation": origin} if origin else {}
    record |= {
        "doc_key": document.name,
        "sentences": by_sentence(document.words),
        "speakers": by_sentence(speakers),
        "pos": by_sentence(document.tags),
        "clusters": document.clusters(),
    }
    yield json.dumps(record, ensure_ascii=False)


# Each suffix has its format's key in the readers' `FORMATS`, and the function that writes it.
_WRITERS = {
    ".conllu": ("conllu", _conllu_lines),
    ".conll": ("conll", _conll_lines),
    ".jsonl": ("jsonlines", _jsonlines_lines),
}
SUFFIXES = tuple(_WRITERS)


def _brackets_by_word(
    document: Document, id_prefix: str = "", fields_of: Callable[[Mention], str] = lambda _: ""
) -> list[list[str]]:
    """Return the brackets that stand on each word, such as `["2)", "(3"]`, in CorefUD's order.

    Entities are numbered from 1 after `id_prefix`, and `fields_of` gives what follows the id in
    an opening bracket. Mentions of several words first close, inner before outer, and then open,
    outer before inner. One-word mentions come last if a longer one opens on their word, and
    otherwise first.
    """
    mentions = sorted(mention for mention in document.mentions if mention.first <= mention.last)
    entity_numbers: dict[str, int] = {}
    for mention in mentions:
        entity_numbers.setdefault(mention.label, len(entity_numbers) + 1)

    opening: dict[int, list[str]] = defaultdict(list)
    closing: dict[int, list[str]] = defaultdict(list)
    one_word: dict[int, list[str]] = defaultdict(list)
    for mention in sorted(mentions, key=lambda mention: (mention.first, -mention.last)):
        entity_id = f"{id_prefix}{entity_numbers[mention.label]}"
        if mention.first == mention.last:
            one_word[mention.first].append(f"({entity_id}{fields_of(mention)})")
        else:
            opening[mention.first].append(f"({entity_id}{fields_of(mention)}")
            closing[mention.last].insert(0, f"{entity_id})")

    brackets = []
    for position in range(len(document.words)):
        if opening[position]:
            brackets.append(closing[position] + opening[position] + one_word[position])
        else:
            brackets.append(one_word[position] + closing[position])
    return brackets


def _sentence_ranges(document: Document) -> list[range]:
    """Return the range of word positions of each sentence."""
    bounds = [*document.sentence_starts, len(document.words)]
    return [range(start, end) for start, end in pairwise(bounds)]


def _one_line(text: str | None) -> str:
    """Return the text with single spaces between its words and none around it, or "" for None."""
    return " ".join((text or "").split())
