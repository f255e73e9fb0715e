"""CoNLL-U with `Entity=` in its last column, as in CorefUD and GUM.

Multiword ranges (`1-2`) and empty nodes (`1.1`) are not words.
"""

import re
from collections.abc import Iterator
from functools import partial

from pipeline.base.errors import quoted
from pipeline.corpus.readers.blocks import Block, DocumentError, split_on_blanks
from pipeline.corpus.readers.brackets import Brackets
from pipeline.text.document import Document, EmptyNode, Mention, Trees

NEWDOC = re.compile(r"^[ \t]*+#[ \t]*+newdoc(?:[ \t_]*+id)?\b[ \t]*+=?(.*)", re.MULTILINE)
ENTITY_FIELDS = re.compile(r"#[ \t]*+global\.Entity[ \t]*+=[ \t]*+(\S+)")
_GENRE = re.compile(r"#[ \t]*+meta::genre[ \t]*+=[ \t]*+(\S+)")
_SPEAKER = re.compile(r"#[ \t]*+speaker(?:_id)?[ \t]*+=(.*)")
_SENTENCE_ID = re.compile(r"#[ \t]*+sent_id[ \t]*+=(.*)")
_OTHER_NOTATION = re.compile(r"[\t|]((?:coref|cluster|mention|chain)\w*=)", re.IGNORECASE)
_ENTITY = re.compile(r"(?:^|\|)Entity=([^|]*)")
NODE = re.compile(r"\d+([-.]\d+)?")
_HEAD = re.compile(r"\d+|[-_]")
_EMPTY_NODE = re.compile(r"\d+\.\d+")
_RANGE = re.compile(r"\d+-\d+")


def columns(line: str) -> list[str] | None:
    """The ten columns of a line, or None if it has another shape."""
    fields = line.rstrip(" \t").split("\t")
    if len(fields) == 10:
        return fields
    fields = split_on_blanks(line)
    # Without tabs, only the last column can hold spaces and still be told apart.
    if len(fields) < 10 or not (fields[6].isdigit() or fields[6] == "_"):
        return None
    return [*fields[:9], " ".join(fields[9:])]


def is_node(fields: list[str]) -> bool:
    """Whether ten columns have CoNLL-U's id and head, and attributes or nothing in the last."""
    node, head, misc = (fields[index].strip(" ") for index in (0, 6, 9))
    return bool(NODE.fullmatch(node) and _HEAD.fullmatch(head)) and (misc == "_" or "=" in misc)


def _label_and_head(names: list[str], bracket: str) -> tuple[str, int]:
    fields = bracket.split("-")
    if not names:  # AMALGUM and older GUM have `person-1`, and no header that says so
        return fields[len(fields) > 1 and fields[0].isalpha() and fields[1].isdigit()], 0
    place = next((i for i, name in enumerate(names) if name in ("eid", "GRP")), 0)
    head = dict(zip(names, fields, strict=False)).get("head", "")
    return fields[place] if place < len(fields) else bracket, _small_number(head) or 0


def _small_number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None


def name_of(block: Block) -> str | None:
    header = NEWDOC.match(block.text)
    return (header[1].strip() or None) if header else None


def parse(block: Block) -> Iterator[Document]:
    text, names = block.text, block.declared.split("-") if block.declared else []
    document, genre = Document(name_of(block), block.line), _GENRE.search(text)
    document.genre = genre[1] if genre else None
    words, tags, trees = document.words, document.tags, Trees()
    brackets = Brackets(partial(_label_and_head, names))
    in_sentence, speaker, sentence_id = False, None, None
    speakers: list[str | None] = []
    spaces: list[bool] = []
    ranges: list[tuple[int, list[str]]] = []
    for number, raw in block.lines():
        line = raw.lstrip(" \t")
        if not line:
            in_sentence, speaker = False, None if in_sentence else speaker
            continue
        if line[0] == "#":
            if named := _SPEAKER.match(line):
                speaker = named[1].strip() or None
            elif named := _SENTENCE_ID.match(line):
                sentence_id = named[1].strip() or None
            continue
        fields = columns(line)
        if fields is None:
            raise _not_a_row(number, line)
        first, node = len(words), fields[0].rstrip(" ")
        place: float = first
        if node.isdigit():
            if not in_sentence:
                document.sentence_starts.append(first)
                trees.sentence_ids.append(sentence_id)
                in_sentence, sentence_id = True, None
            parent = _small_number(fields[6])
            trees.parents.append(parent and document.sentence_starts[-1] + parent)
            trees.relations.append(fields[7])
            words.append(fields[1].strip(" "))
            tags.append(next((tag for tag in fields[3:5] if tag != "_"), ""))
            speakers.append(speaker)
            spaces.append("SpaceAfter=No" not in fields[9])
        elif _RANGE.fullmatch(node):
            ranges.append((first, fields))
            continue
        elif _EMPTY_NODE.fullmatch(node):
            # One that opens a sentence lies after any that closes the sentence before.
            place = first - 1 + (not in_sentence) / 2 + float(node.partition(".")[2]) / 1024
            sentence = len(document.sentence_starts) - in_sentence
            trees.empty_nodes[place] = EmptyNode(sentence, fields[8])
        else:
            raise _not_a_row(number, line)
        if "Entity=" in fields[9] and (entity := _ENTITY.search(fields[9].strip(" "))):
            # Attributes may hold a star, which the bracket reader takes for a wrong column.
            brackets.read(entity[1].replace("*", "%2A"), first, len(words) - 1, number, place)
    document.mentions = brackets.finish()
    document.has_coreference_layer = bool(names or document.mentions)
    if not document.has_coreference_layer and (other := _OTHER_NOTATION.search(text)):
        whose = "Stanza's notation" if other[1] == "coref_chains=" else "the notation"
        cause = f"the coreference is in {whose} `{other[1]}`, which is not read"
        line_number = block.line + text.count("\n", 0, other.start())
        raise DocumentError(line_number, cause, "Write it as CorefUD's `Entity=`.")
    trees.parents = [None if each is None else each - 1 for each in trees.parents]
    document.speakers, document.trees = speakers, trees
    if "SpaceAfter=" in text:
        for first, fields in ranges:
            _space_as_one_token(words, spaces, first, fields)
        document.space_after = spaces
    yield document


def _space_as_one_token(words: list[str], spaces: list[bool], first: int, row: list[str]) -> None:
    """The words of "What'd" touch. Those of French "du", which are "de le", do not."""
    start, end = (float(number) for number in row[0].split("-"))  # int() limits its digits
    if first <= first + end - start < len(words):
        last = first + int(end - start)
        is_split = "".join(words[first : last + 1]) == row[1].strip(" ")
        spaces[first : last + 1] = [not is_split] * (last - first) + ["SpaceAfter=No" not in row[9]]


def _not_a_row(number: int, line: str) -> DocumentError:
    cause = f"{quoted(line)} is not a CoNLL-U row"
    return DocumentError(number, cause, "Expected are an id and nine more tab-separated columns.")


# MERGED: Universal Anaphora's exploded CoNLL-U, with coreference in the IDENTITY column.
# MERGED: `(EntityID=1|MarkableID=m1|...` opens a mention, and a bare `)` closes the latest open one.
COLUMNS = re.compile(r"(?m)^#[^\S\n]*+global\.columns[^\S\n]*+=(.*\bFORM\b.*\bIDENTITY\b.*)")
_BRACKET = re.compile(r"\(([^()]*)|\)")
_REPAIR = "Repair the IDENTITY column there."


def parse_universal_anaphora(block: Block) -> Iterator[Document]:
    document, columns = Document(name_of(block), block.line), block.declared.split()
    words, in_sentence = document.words, False
    opened: list[tuple[int, int, dict[str, str]]] = []  # first word, line, attributes
    markables: dict[object, Mention] = {}
    for number, line in block.lines():
        in_sentence = in_sentence and bool(line.strip())
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        fields = line.strip(" ").split("\t") if "\t" in line else split_on_blanks(line)
        row = dict(zip(columns, fields, strict=False))
        if "IDENTITY" not in row:
            cause = f"{quoted(line)} lacks the columns that `# global.columns` names"
            raise DocumentError(number, cause, "Check that the line is whole.")
        first = len(words)
        if fields[0].isdigit():  # not a range or an empty node
            document.sentence_starts += [] if in_sentence else [first]
            words.append(row["FORM"])
            document.tags.append(row.get("UPOS", "").strip("_"))
            in_sentence = True
        for bracket in _BRACKET.finditer(row["IDENTITY"]):
            if bracket[1] is not None:
                attributes = dict(re.findall(r"(\w+)=([^|]*)", bracket[1]))
                if "EntityID" not in attributes:
                    raise DocumentError(number, "a mention has no EntityID", _REPAIR)
                opened.append((first, number, attributes))
            elif opened:
                begins, _, attributes = opened.pop()
                _add(markables, Mention(begins, len(words) - 1, attributes["EntityID"]), attributes)
            else:
                raise DocumentError(number, "a mention is closed but was never opened", _REPAIR)
    if opened:
        raise DocumentError(opened[0][1], "a mention is opened and never closed", _REPAIR)
    document.mentions = [each for each in markables.values() if not each.label.endswith("-Pseudo")]
    yield document


def _add(markables: dict[object, Mention], mention: Mention, attributes: dict[str, str]) -> None:
    """The parts of a discontinuous mention share a MarkableID."""
    key = mention.label, attributes.get("MarkableID", len(markables))
    if earlier := markables.get(key):
        mention = earlier._replace(last=mention.last, discontinuous=True)
    markables[key] = mention
