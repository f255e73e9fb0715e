"""The table of a text's entities: writing it, and reading it back with the user's corrections.

A *wording* is the text of a mention. It is a name ("Ann"), a pronoun ("she") or a *description*,
which is anything else ("the miller").
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.coref.book.candidates import name_in
from pipeline.coref.book.corrections import NARRATOR, NameRow, wording_key
from pipeline.coref.book.nouns import is_form_of_address
from pipeline.coref.names import name_of, without_endearments
from pipeline.inputs.tables import find_column, name_key, read_user_table
from pipeline.text.forms import wording_of
from pipeline.text.spacing import as_typed
from pipeline.text.texts import Text

_COLUMNS = ["document", "entity", "name", "other_names", "type", "mentions", "pronouns"]
_COLUMNS += ["first", "last", "start", "end"]
_POSSESSIVE_ENDING = re.compile("(?<=.) ?['\u2019]s?$")
_WORD = re.compile(r'["\u201c\u201d(),]|[^\s"\u201c\u201d(),]+')
# With fewer names per description than this, an entity's names are more likely stray links.
_MIN_NAMES_PER_DESCRIPTION = 0.1
# A description is typical of an entity if it makes up this share of the entity's mentions.
_TYPICAL_SHARE = 0.04

# The user's table of names, as a file or a DataFrame. It joins, parts or renames characters.
NameTable: TypeAlias = str | PathLike[str] | pd.DataFrame


# Writing the table


def entity_table(mentions: pd.DataFrame) -> pd.DataFrame:
    """Return a row per entity in `mentions`, with its names, type, pronouns and mention count.

    In each document, people come before other entities, and both are sorted by falling number of
    mentions.
    """
    rows = []
    for document, document_mentions in mentions.groupby("document", sort=False):
        entities = document_mentions.groupby("entity").agg(
            name=("name", "first"),
            texts=("text", list),
            type=("type", "first"),
            mentions=("text", "size"),
            first=("first", "min"),
            last=("last", "max"),
            start=("start", "min"),
            end=("end", "max"),
        )
        ordered = entities.sort_values("mentions", ascending=False, kind="stable")
        ordered = ordered.sort_values("type", key=lambda types: types != "person", kind="stable")
        for entity, name, texts, entity_type, count, *extent in ordered.itertuples():
            names, _, pronouns = _count_wordings(texts)
            other_names = "; ".join(
                other for other in _by_frequency(names) if _spelling(other) != _spelling(name)
            )
            pronoun_list = "; ".join(pronoun for pronoun, _ in pronouns.most_common())
            rows.append(
                (document, entity, name, other_names, entity_type, count, pronoun_list, *extent)
            )
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"start": "Int64", "end": "Int64"})
    return table.assign(model_labelled=True)


def name_for(texts: Sequence[str]) -> str:
    """Return what to call the entity whose mentions are `texts`.

    That is its commonest name. Failing that, it is a description that is typical of it, and
    failing that its commonest pronoun. Without pronouns, any description will do.
    """
    names, descriptions, pronouns = _count_wordings(texts)
    if names.total() > _MIN_NAMES_PER_DESCRIPTION * descriptions.total():
        return _by_frequency(names)[0]
    for description in _by_frequency(descriptions):
        is_typical = descriptions[description] >= _TYPICAL_SHARE * len(texts)
        if (is_typical and not is_form_of_address(description.split())) or not pronouns:
            return description
    return pronouns.most_common(1)[0][0]


def _count_wordings(texts: Iterable[str]) -> tuple[Counter[str], Counter[str], Counter[str]]:
    """Return three counters of the mentions `texts`: of names, of descriptions and of pronouns.

    Each counts how often a string occurs. A description is any other phrase, as "the miller".
    """
    names, descriptions, pronouns = Counter[str](), Counter[str](), Counter[str]()
    single_spaced = (" ".join(text.split()) for text in texts)
    for text, count in Counter(single_spaced).items():
        plain = _POSSESSIVE_ENDING.sub("", text)
        if wording_of(text.split()).pronoun:
            pronouns[text if text == "I" else text.lower()] += count
        elif name_in(_WORD.findall(plain)):
            names[" ".join(without_endearments(plain.split()))] += count
        elif _opens_with_a_name(plain):
            before_comma = plain.partition(", ")[0]
            names[" ".join(without_endearments(before_comma.split()))] += count
        else:
            descriptions[plain] += count

    # A stray "American" beside many times "the young American" is no name.
    one_word_names = [name for name in names if " " not in name]
    for name in one_word_names:
        uses_as_noun = sum(
            count
            for description, count in descriptions.items()
            if description.lower().startswith("the ") and description.endswith(f" {name}")
        )
        if uses_as_noun > names[name]:
            descriptions[name] = names.pop(name)
    return names, descriptions, pronouns


def _opens_with_a_name(wording: str) -> bool:
    """Return whether `wording` is a name and a remark on it, as "Ann, who was late" is.

    A list such as "Ann, Tom and Eve" is not.
    """
    name, _, rest = wording.partition(", ")
    return rest[:1].islower() and not rest.startswith("and ") and bool(name_of(_WORD.findall(name)))


def _spelling(wording: str) -> str:
    """Return a mention's text in lower case with plain punctuation, so variants compare equal."""
    return as_typed(wording).casefold()


def _by_frequency(wordings: Counter[str]) -> list[str]:
    """Return the distinct mention strings that `wordings` counts, commonest first.

    Variants in case or typography count as one. The commonest that is not all capitals stands
    for them.
    """
    totals, usual_variant = Counter[str](), dict[str, str]()
    for wording, count in sorted(wordings.most_common(), key=lambda item: item[0].isupper()):
        totals[_spelling(wording)] += count
        usual_variant.setdefault(_spelling(wording), wording)
    return [usual_variant[spelling] for spelling, _ in totals.most_common()]


# Reading the user's corrections


def rows_by_document(names: NameTable, texts: Sequence[Text]) -> dict[str | int, list[NameRow]]:
    """Return a map from each text's name to the user's corrections of its characters' names.

    They are the rows of the table `names` that apply to it. Raise UserError if the table has a name
    that the text lacks, or is about other documents.
    """
    cells = _name_cells(names)
    key_of_text = {str(text.name): wording_key(text.document.words) for text in texts}
    rows: dict[str | int, list[NameRow]] = {text.name: [] for text in texts}
    # The table of one text still fits it after the file has been renamed.
    is_of_one_text = len(texts) == 1 and cells["document"].replace("", None).nunique() < 2
    for name, others, document, first, last in cells.itertuples(index=False):
        if not name and others:
            raise UserError(f"The table of names has a row without a name, for {quoted(others)}.")
        row_texts = [text for text in texts if is_of_one_text or document in ("", str(text.name))]
        if not name or not row_texts:
            continue
        text_keys = [key_of_text[str(text.name)] for text in row_texts]
        other_names = tuple(_other_names(others, text_keys))
        row = NameRow(_unguarded(name), other_names, _integer(first), _integer(last))
        if not other_names and row.first is None and not _occurs_in(name, text_keys):
            raise _unknown_name(name, "To rename a character, put its old name in other_names.")
        for text in row_texts:
            rows[text.name].append(row)
    if cells["name"].ne("").any() and not any(rows.values()):
        document = quoted(cells["document"].iloc[0])
        raise UserError(f"The table of names is of other documents than these, such as {document}.")
    return rows


def _name_cells(names: NameTable) -> pd.DataFrame:
    """Return the user's table of character names, from a file or a DataFrame, as stripped strings.

    Its columns are name, other_names, document, first and last. Only `name` is required. Missing
    cells and columns are empty strings.
    """
    table = names if isinstance(names, pd.DataFrame) else read_user_table(Path(names), ["name"])
    table = table.astype(object).where(table.notna(), "").astype(str)
    columns = {"name": table[find_column(table, "name")]}
    for key in ("other_names", "document", "first", "last"):
        headings = [heading for heading in table if name_key(heading).replace(" ", "_") == key]
        columns[key] = table[headings[0]] if headings else pd.Series("", table.index)
    return pd.DataFrame(columns).map(str.strip)


def _other_names(cell: str, text_keys: Sequence[str]) -> list[str]:
    """Return the names that `cell` lists. Raise UserError for one that no text has.

    Semicolons and line breaks divide names. So does a comma, unless a text has the name with it.
    """
    names: list[str] = []
    for part in filter(None, map(str.strip, cell.replace("\n", ";").split(";"))):
        if _occurs_in(part, text_keys):
            names.append(part)
        else:
            names.extend(filter(None, map(str.strip, part.split(","))))
    for name in names:
        if not _occurs_in(name, text_keys):
            raise _unknown_name(name, "Check its spelling, and divide names by semicolons.")
    return names


def _occurs_in(name: str, text_keys: Sequence[str]) -> bool:
    """Return whether `name` is "narrator" or occurs in any of the texts.

    `text_keys` has each text as one string, normalised by `wording_key`.
    """
    key = wording_key(name.split())
    return key == NARRATOR or any(key in text_key for text_key in text_keys)


def _unknown_name(name: str, advice: str) -> UserError:
    """Return the error for a name that the user's table has and the text lacks."""
    return UserError(f"The table of names has {quoted(name)}, but the text does not. {advice}")


def _unguarded(name: str) -> str:
    """Return `name` without the apostrophe that kept a spreadsheet from reading it as a formula."""
    return name[1:] if name[:2] in ("'=", "'+", "'-", "'@") else name


def _integer(cell: str) -> int | None:
    """Return the number in `cell` as an integer, or None if it holds no number."""
    number = pd.to_numeric(cell, errors="coerce")
    return None if pd.isna(number) else int(number)
