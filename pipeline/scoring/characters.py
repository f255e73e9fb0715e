"""The table of a text's entities, and what each of them is called."""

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
from pipeline.inputs.tables import find_column, name_key, read_table
from pipeline.text.forms import wording_of
from pipeline.text.spacing import as_typed
from pipeline.text.texts import Text

_COLUMNS = ["document", "entity", "name", "other_names", "type", "mentions", "pronouns"]
_COLUMNS += ["first", "last", "start", "end"]
_POSSESSIVE_ENDING = re.compile("(?<=.) ?['\u2019]s?$")
_WORD = re.compile(r'["\u201c\u201d(),]|[^\s"\u201c\u201d(),]+')
_NAMED = 0.1  # fewer names to a description than this are more likely stray links
_TYPICAL = 0.04  # a description names an entity only if it makes up this share of its mentions


def entity_table(mentions: pd.DataFrame) -> pd.DataFrame:
    """Return a row per entity. In each document, people come first, and then the commonest."""
    rows = []
    for document, own in mentions.groupby("document", sort=False):
        entities = own.groupby("entity").agg(
            name=("name", "first"),
            texts=("text", list),
            type=("type", "first"),
            mentions=("text", "size"),
            **{"first": ("first", "min"), "last": ("last", "max")},
            **{"start": ("start", "min"), "end": ("end", "max")},
        )
        ordered = entities.sort_values("mentions", ascending=False, kind="stable")
        ordered = ordered.sort_values("type", key=lambda kind: kind != "person", kind="stable")
        for entity, name, texts, kind, size, *places in ordered.itertuples():
            names, _, pronouns = _wordings(texts)
            others = [each for each in _distinct(names) if _spelling(each) != _spelling(name)]
            listed = "; ".join(others), "; ".join(each for each, _ in pronouns.most_common())
            rows.append((document, entity, name, listed[0], kind, size, listed[1], *places))
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"start": "Int64", "end": "Int64"})
    return table.assign(model_labelled=True)


def name_for(texts: Sequence[str]) -> str:
    """Return what to call the entity whose mentions are `texts`.

    That is its commonest name. Failing that, it is a description that is typical of it, and
    failing that its commonest pronoun.
    """
    names, descriptions, pronouns = _wordings(texts)
    if names.total() > _NAMED * descriptions.total():
        return _distinct(names)[0]
    for description in _distinct(descriptions):
        is_typical = descriptions[description] >= _TYPICAL * len(texts)
        if (is_typical and not is_form_of_address(description.split())) or not pronouns:
            return description
    return pronouns.most_common(1)[0][0]


def _wordings(texts: Iterable[str]) -> tuple[Counter[str], Counter[str], Counter[str]]:
    """Return how often each name, each description and each pronoun stands among `texts`."""
    names, descriptions, pronouns = Counter[str](), Counter[str](), Counter[str]()
    for text, count in Counter(" ".join(each.split()) for each in texts).items():
        plain = _POSSESSIVE_ENDING.sub("", text)
        if wording_of(text.split()).pronoun:
            pronouns[text if text == "I" else text.lower()] += count
        elif name_in(_WORD.findall(plain)) or _opens_with_a_name(plain):
            plain = plain if name_in(_WORD.findall(plain)) else plain.partition(", ")[0]
            names[" ".join(without_endearments(plain.split()))] += count
        else:
            descriptions[plain] += count
    for name in [each for each in names if " " not in each]:
        # A stray "American" beside many times "the young American" is no name.
        ending = (
            count
            for x, count in descriptions.items()
            if x.lower().startswith("the ") and x.endswith(f" {name}")
        )
        if sum(ending) > names[name]:
            descriptions[name] = names.pop(name)
    return names, descriptions, pronouns


def _opens_with_a_name(wording: str) -> bool:
    """Return True for "Ann, who was late", and False for "Ann, Tom and Eve"."""
    name, _, rest = wording.partition(", ")
    return rest[:1].islower() and not rest.startswith("and ") and bool(name_of(_WORD.findall(name)))


def _spelling(wording: str) -> str:
    return as_typed(wording).casefold()


def _distinct(wordings: Counter[str]) -> list[str]:
    """Return `wordings` by frequency. Of those that differ only in case, the usual one stays."""
    totals, usual = Counter[str](), dict[str, str]()
    for wording, count in sorted(wordings.most_common(), key=lambda each: each[0].isupper()):
        totals[_spelling(wording)] += count
        usual.setdefault(_spelling(wording), wording)
    return [usual[spelling] for spelling, _ in totals.most_common()]


# MERGED: Reading the user's table of names, which joins, parts or renames characters.
NameTable: TypeAlias = str | PathLike[str] | pd.DataFrame


def rows_by_document(names: NameTable, texts: Sequence[Text]) -> dict[str | int, list[NameRow]]:
    """Return the rows of `names` that apply to each text. Raise UserError for an unknown name."""
    table = names if isinstance(names, pd.DataFrame) else read_table(Path(names), ["name"])
    table = table.astype(object).where(table.notna(), "").astype(str)
    columns = {"name": table[find_column(table, "name")]}
    for key in ("other_names", "document", "first", "last"):
        has_it = key in (name_key(each).replace(" ", "_") for each in table)
        own = (each for each in table if name_key(each).replace(" ", "_") == key)
        columns[key] = table[next(own)] if has_it else pd.Series("", table.index)
    cells = pd.DataFrame(columns).map(str.strip)
    spelled = {str(text.name): wording_key(text.document.words) for text in texts}
    found: dict[str | int, list[NameRow]] = {text.name: [] for text in texts}
    # The table of one text still fits it after the file has been renamed.
    is_of_one_text = len(texts) == 1 and cells["document"].replace("", None).nunique() < 2
    for name, others, document, first, last in cells.itertuples(index=False):
        if not name and others:
            raise UserError(f"The table of names has a row without a name, for {quoted(others)}.")
        own_texts = [text for text in texts if is_of_one_text or document in ("", str(text.name))]
        if not name or not own_texts:
            continue
        written = [spelled[str(text.name)] for text in own_texts]
        other_names = tuple(_other_names(others, written))
        row = NameRow(_unguarded(name), other_names, _number(first), _number(last))
        if not other_names and row.first is None and not _is_in(name, written):
            raise _unknown(name, "To rename a character, put its old name in other_names.")
        for text in own_texts:
            found[text.name].append(row)
    if cells["name"].ne("").any() and not any(found.values()):
        document = quoted(cells["document"].iloc[0])
        raise UserError(f"The table of names is of other documents than these, such as {document}.")
    return found


def _other_names(cell: str, written: Sequence[str]) -> list[str]:
    """Return the names in `cell`, which semicolons divide. Commas may, if no name has one."""
    names: list[str] = []
    for part in filter(None, map(str.strip, cell.replace("\n", ";").split(";"))):
        names += [part] if _is_in(part, written) else filter(None, map(str.strip, part.split(",")))
    for name in names:
        if not _is_in(name, written):
            raise _unknown(name, "Check its spelling, and divide names by semicolons.")
    return names


def _is_in(name: str, written: Sequence[str]) -> bool:
    key = wording_key(name.split())
    return key == NARRATOR or any(key in text for text in written)


def _unknown(name: str, way_out: str) -> UserError:
    return UserError(f"The table of names has {quoted(name)}, but the text does not. {way_out}")


def _unguarded(name: str) -> str:
    """Return `name` without the apostrophe that kept a spreadsheet from reading it as a formula."""
    return name[1:] if name[:2] in ("'=", "'+", "'-", "'@") else name


def _number(cell: str) -> int | None:
    number = pd.to_numeric(cell, errors="coerce")
    return None if pd.isna(number) else int(number)
