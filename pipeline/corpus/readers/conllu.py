"""The readers of CoNLL-U with coreference, in CorefUD's notation and in Universal Anaphora's.

A document starts at `# newdoc`, and a blank line ends a sentence. A row has ten columns:

    ID  FORM  LEMMA  UPOS  XPOS  FEATS  HEAD  DEPREL  DEPS  MISC

Only rows whose ID is a whole number are words. Multiword ranges (`1-2`) and empty nodes (`1.1`)
are not. In both notations, a mention includes the words on which it opens and closes.

CorefUD and GUM put brackets into MISC: `Entity=(e3-person-2` opens a mention, and `Entity=e3)`
closes it. The comment `# global.Entity = eid-etype-head` names the fields inside a bracket.

Universal Anaphora names its own columns in `# global.columns`, and has coreference in IDENTITY.
There `(EntityID=1|MarkableID=m1|...` opens a mention, and a bare `)` closes the latest open one.
"""

import re
from collections.abc import Iterator
from functools import partial

from pipeline.base.errors import quoted
from pipeline.corpus.readers.blocks import Block, DocumentError, split_on_blanks
from pipeline.corpus.readers.brackets import Brackets
from pipeline.text.document import Document, EmptyNode, Mention, Trees

# These are the indices of the columns that are read.
_ID, _FORM, _UPOS, _XPOS, _HEAD, _DEPREL, _DEPS, _MISC = 0, 1, 3, 4, 6, 7, 8, 9

# These match comment lines.
NEWDOC = re.compile(r"^[ \t]*+#[ \t]*+newdoc(?:[ \t_]*+id)?\b[ \t]*+=?(.*)", re.MULTILINE)
ENTITY_FIELDS = re.compile(r"#[ \t]*+global\.Entity[ \t]*+=[ \t]*+(\S+)")
GLOBAL_COLUMNS = re.compile(r"(?m)^#[^\S\n]*+global\.columns[^\S\n]*+=(.*\bFORM\b.*\bIDENTITY\b.*)")
_GENRE = re.compile(r"#[ \t]*+meta::genre[ \t]*+=[ \t]*+(\S+)")
_SPEAKER = re.compile(r"#[ \t]*+speaker(?:_id)?[ \t]*+=(.*)")
_SENTENCE_ID = re.compile(r"#[ \t]*+sent_id[ \t]*+=(.*)")

# These match the values of columns.
NODE_ID = re.compile(r"\d+([-.]\d+)?")
_EMPTY_NODE_ID = re.compile(r"\d+\.\d+")
_RANGE_ID = re.compile(r"\d+-\d+")
_HEAD_VALUE = re.compile(r"\d+|[-_]")
_ENTITY_ATTRIBUTE = re.compile(r"(?:^|\|)Entity=([^|]*)")
_OTHER_COREFERENCE_ATTRIBUTE = re.compile(
    r"[\t|]((?:coref|cluster|mention|chain)\w*=)", re.IGNORECASE
)
# Group 1 holds the attributes of an opening bracket, and is None for a closing one.
_IDENTITY_BRACKET = re.compile(r"\(([^()]*)|\)")
_REPAIR_IDENTITY = "Repair the IDENTITY column there."


def parse(block: Block) -> Iterator[Document]:
    """Yield the one document, with its words and mentions, in a piece of a CorefUD file (`block`).

    Raise DocumentError at its first fault.
    """
    document = Document(_document_name(block), block.line)
    if genre := _GENRE.search(block.text):
        document.genre = genre[1]
    field_names = block.declared.split("-") if block.declared else []
    brackets = Brackets(partial(_label_and_head, field_names))
    words, trees = document.words, Trees()
    speakers: list[str | None] = []
    space_after: list[bool] = []
    multiword_tokens: list[tuple[int, list[str]]] = []  # Each has its first word and its row.
    in_sentence, speaker, sentence_id = False, None, None

    for line_number, indented_line in block.numbered_lines():
        line = indented_line.lstrip(" \t")
        if not line:
            if in_sentence:  # A speaker is named for one sentence only.
                speaker = None
            in_sentence = False
            continue
        if line[0] == "#":
            if comment := _SPEAKER.match(line):
                speaker = comment[1].strip() or None
            elif comment := _SENTENCE_ID.match(line):
                sentence_id = comment[1].strip() or None
            continue
        row = split_columns(line)
        if row is None:
            raise _bad_row_error(line_number, line)

        position, node_id = len(words), row[_ID].rstrip(" ")
        node: float = position
        if node_id.isdigit():
            if not in_sentence:
                document.sentence_starts.append(position)
                trees.sentence_ids.append(sentence_id)
                in_sentence, sentence_id = True, None
            trees.parents.append(_parent_position(row[_HEAD], document.sentence_starts[-1]))
            trees.relations.append(row[_DEPREL])
            words.append(row[_FORM].strip(" "))
            document.tags.append(_tag(row))
            speakers.append(speaker)
            space_after.append("SpaceAfter=No" not in row[_MISC])
        elif _RANGE_ID.fullmatch(node_id):
            multiword_tokens.append((position, row))
            continue
        elif _EMPTY_NODE_ID.fullmatch(node_id):
            node = _empty_node_position(node_id, position, in_sentence)
            sentences_begun = len(document.sentence_starts)
            sentence = sentences_begun - 1 if in_sentence else sentences_begun
            trees.empty_nodes[node] = EmptyNode(sentence, row[_DEPS])
        else:
            raise _bad_row_error(line_number, line)

        if "Entity=" in row[_MISC] and (entity := _ENTITY_ATTRIBUTE.search(row[_MISC].strip(" "))):
            # Attributes may hold a star, which the bracket reader takes for a wrong column.
            cell = entity[1].replace("*", "%2A")
            brackets.read(cell, position, len(words) - 1, line_number, node)

    document.mentions = brackets.finish()
    document.has_coreference_layer = bool(field_names or document.mentions)
    if not document.has_coreference_layer:
        _refuse_other_notation(block)
    document.speakers, document.trees = speakers, trees
    # A document that never mentions SpaceAfter does not record its spacing.
    if "SpaceAfter=" in block.text:
        for first_word, token_row in multiword_tokens:
            _space_multiword_token(words, space_after, first_word, token_row)
        document.space_after = space_after
    yield document


def split_columns(line: str) -> list[str] | None:
    """Return the ten columns of a CoNLL-U line, or None if it has another shape."""
    fields = line.rstrip(" \t").split("\t")
    if len(fields) == 10:
        return fields
    fields = split_on_blanks(line)
    # Without tabs, only the last column can hold spaces and still be told apart.
    if len(fields) < 10 or not (fields[_HEAD].isdigit() or fields[_HEAD] == "_"):
        return None
    return [*fields[:_MISC], " ".join(fields[_MISC:])]


def is_node_row(row: list[str]) -> bool:
    """Return whether ten columns look like a real CoNLL-U row, by their ID, HEAD and MISC.

    ID and HEAD must be valid, and MISC must be `_` or hold a `key=value` attribute.
    """
    node_id, head, misc = (row[column].strip(" ") for column in (_ID, _HEAD, _MISC))
    has_numbers = bool(NODE_ID.fullmatch(node_id) and _HEAD_VALUE.fullmatch(head))
    return has_numbers and (misc == "_" or "=" in misc)


def _document_name(block: Block) -> str | None:
    """Return the id in the block's `# newdoc` line, or None if it has none."""
    opener = NEWDOC.match(block.text)
    if opener is None:
        return None
    return opener[1].strip() or None


def _tag(row: list[str]) -> str:
    """Return a word's universal part of speech, or else its XPOS, or "" if it has neither."""
    for tag in (row[_UPOS], row[_XPOS]):
        if tag != "_":
            return tag
    return ""


def _parent_position(head: str, sentence_start: int) -> int | None:
    """Return the position in the document of the word that a HEAD column points to.

    That is -1 for a sentence's root, and None if the column holds no number.
    """
    parent_id = _small_number(head)
    if parent_id is None:
        return None
    return -1 if parent_id == 0 else sentence_start + parent_id - 1


def _empty_node_position(node_id: str, next_word: int, in_sentence: bool) -> float:
    """Return the fractional word position of a CoNLL-U empty node, such as a dropped pronoun.

    It lies between `next_word - 1` and `next_word`, and rises with the part after the dot in
    `node_id`, such as "8.1". `in_sentence` is False before the sentence's first word.
    """
    # A node that opens a sentence must lie after any that closes the sentence before.
    sentence_offset = 0.0 if in_sentence else 0.5
    rank = float(node_id.partition(".")[2])
    return next_word - 1 + sentence_offset + rank / 1024


def _label_and_head(field_names: list[str], bracket: str) -> tuple[str, int]:
    """Return the entity's id and the mention's head from a bracket's text, such as `e3-person-2`.

    `field_names` are those that `# global.Entity` declares. The head counts the mention's nodes
    from 1, and is 0 if it is not given.
    """
    fields = bracket.split("-")
    if not field_names:
        # AMALGUM and older GUM write `person-1`, and have no header that says so.
        is_type_first = len(fields) > 1 and fields[0].isalpha() and fields[1].isdigit()
        return (fields[1] if is_type_first else fields[0]), 0
    id_index = next((index for index, name in enumerate(field_names) if name in ("eid", "GRP")), 0)
    label = fields[id_index] if id_index < len(fields) else bracket
    head = dict(zip(field_names, fields, strict=False)).get("head", "")
    return label, _small_number(head) or 0


def _small_number(text: str) -> int | None:
    """Return the number that `text` spells in at most nine digits, and otherwise None."""
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _space_multiword_token(
    words: list[str], space_after: list[bool], first: int, token_row: list[str]
) -> None:
    """Set `space_after` for the words of the multiword token that starts at word `first`.

    Words that together spell the token touch, as "What" and "'d" do. Others keep a space between
    them, as "de" and "le" do for French "du". The token's own row says what follows the last.
    """
    # The ids are read as floats because int() refuses very long numerals.
    first_id, last_id = (float(number) for number in token_row[_ID].split("-"))
    if not first <= first + last_id - first_id < len(words):
        return
    last = first + int(last_id - first_id)
    words_touch = "".join(words[first : last + 1]) == token_row[_FORM].strip(" ")
    for position in range(first, last):
        space_after[position] = not words_touch
    space_after[last] = "SpaceAfter=No" not in token_row[_MISC]


def _refuse_other_notation(block: Block) -> None:
    """Raise DocumentError if the block has coreference in an attribute other than `Entity=`."""
    attribute = _OTHER_COREFERENCE_ATTRIBUTE.search(block.text)
    if attribute is None:
        return
    notation = "Stanza's notation" if attribute[1] == "coref_chains=" else "the notation"
    cause = f"the coreference is in {notation} `{attribute[1]}`, which is not read"
    line_number = block.line + block.text.count("\n", 0, attribute.start())
    raise DocumentError(line_number, cause, "Write it as CorefUD's `Entity=`.")


def _bad_row_error(line_number: int, line: str) -> DocumentError:
    """Return the error for a line that is not a CoNLL-U row."""
    cause = f"{quoted(line)} is not a CoNLL-U row"
    way_out = "Expected are an id and nine more tab-separated columns."
    return DocumentError(line_number, cause, way_out)


def parse_universal_anaphora(block: Block) -> Iterator[Document]:
    """Yield the one document in a piece (`block`) of a file in the Universal Anaphora format.

    Raise DocumentError at its first fault.
    """
    document = Document(_document_name(block), block.line)
    column_names = block.declared.split()
    words, in_sentence = document.words, False
    # Each open mention has its first word, its line and its attributes.
    open_mentions: list[tuple[int, int, dict[str, str]]] = []
    markables: dict[object, Mention] = {}
    for line_number, line in block.numbered_lines():
        if not line.strip():
            in_sentence = False
            continue
        if line.lstrip().startswith("#"):
            continue
        fields = line.strip(" ").split("\t") if "\t" in line else split_on_blanks(line)
        row = dict(zip(column_names, fields, strict=False))
        if "IDENTITY" not in row:
            cause = f"{quoted(line)} lacks the columns that `# global.columns` names"
            raise DocumentError(line_number, cause, "Check that the line is whole.")
        position = len(words)
        if fields[0].isdigit():  # A multiword range or an empty node is no word.
            if not in_sentence:
                document.sentence_starts.append(position)
                in_sentence = True
            words.append(row["FORM"])
            document.tags.append(row.get("UPOS", "").strip("_"))
        for bracket in _IDENTITY_BRACKET.finditer(row["IDENTITY"]):
            if bracket[1] is not None:
                attributes = dict(re.findall(r"(\w+)=([^|]*)", bracket[1]))
                if "EntityID" not in attributes:
                    raise DocumentError(line_number, "a mention has no EntityID", _REPAIR_IDENTITY)
                open_mentions.append((position, line_number, attributes))
            elif open_mentions:
                first, _, attributes = open_mentions.pop()
                mention = Mention(first, len(words) - 1, attributes["EntityID"])
                _add_markable(markables, mention, attributes)
            else:
                cause = "a mention is closed but was never opened"
                raise DocumentError(line_number, cause, _REPAIR_IDENTITY)
    if open_mentions:
        _, line_number, _ = open_mentions[0]
        raise DocumentError(line_number, "a mention is opened and never closed", _REPAIR_IDENTITY)
    # Universal Anaphora gives expressions that do not refer an id that ends in "-Pseudo".
    document.mentions = [
        mention for mention in markables.values() if not mention.label.endswith("-Pseudo")
    ]
    yield document


def _add_markable(
    markables: dict[object, Mention], mention: Mention, attributes: dict[str, str]
) -> None:
    """Add a mention to `markables`, or extend the one there with the same entity and MarkableID.

    The parts of a discontinuous mention share a MarkableID. A mention without one gets a key of
    its own.
    """
    key = mention.label, attributes.get("MarkableID", len(markables))
    if earlier := markables.get(key):
        mention = earlier._replace(last=mention.last, discontinuous=True)
    markables[key] = mention
