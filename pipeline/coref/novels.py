"""Scoring a resolver on whole novels, against the Project Dialogism Novel Corpus (PDNC).

PDNC (Vishnubhotla, Hammond and Hirst 2022) gives each quotation's speaker, the characters that it
mentions, and the characters' names. An entity counts as the character whose names it has most
often, since that is whom a reader of the table would take it for.
"""

import re
from ast import literal_eval
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.coref.findings import Findings
from pipeline.corpus.sources import Repository, cached_files

NOVELS = {
    "dev": (
        "AlicesAdventuresInWonderland",
        "HardTimes",
        "TheManWhoWasThursday",
        "TheSignOfTheFour",
    ),
    "test": ("TheAwakening", "TheMysteriousAffairAtStyles"),
}
_PDNC = Repository(
    folder="pdnc",
    origin="https://github.com/Priya22/project-dialogism-novel-corpus",
    commit="6fda0a78bda5e9da0854f7befb5dab268abefb7e",
    root=".",
    include=[
        f"data/{novel}/{file}"
        for novel in chain(*NOVELS.values())
        for file in ("novel_text.txt", "quotation_info.csv", "character_info.csv")
    ],
    exclude=[],
)
_DIGEST = "926b4d0545a6665dcdf7bf1fd80e6ddddbcb443545be8c6bfde961bf06effac1"
_I = re.compile("(?<![A-Za-z])(I|[Mm](e|y|ine|yself))(?![A-Za-z])")
_YOU = ("you", "your", "yours", "yourself", "thou", "thee", "thy")
# PDNC lists these among the names of one character, though anyone may be called so.
_NO_NAME = re.compile(
    r"[^A-Z].*|(The|A) .*|Madame?|Sir|Sahib|Mother|Father|Mamma|Papa|Ma|Pa|Aunt|Uncle|Doctor"
)


class Label(NamedTuple):
    measure: str  # names, quotes, speaker, addressee or others
    start: int
    end: int
    character: str


def novel_folder(novel: str) -> Path:
    """Return the folder in the user's cache that has the novel and its labels."""
    return cached_files(_PDNC, "PDNC", _DIGEST) / "data" / novel


def _names(text: str, characters: pd.DataFrame) -> Iterator[Label]:
    """Yield each place where a name stands that only one character has."""
    pairs = pd.DataFrame(
        {
            (alias, character)
            for character, aliases in zip(
                characters["Main Name"], characters["Aliases"], strict=True
            )
            for alias in (character, *literal_eval(aliases))
            if not _NO_NAME.fullmatch(alias)
        },
        columns=["alias", "character"],
    )
    owner = pairs.drop_duplicates("alias", keep=False).set_index("alias")["character"]
    aliases = sorted(set(pairs["alias"]), key=lambda alias: (-len(alias), alias))
    any_alias = "|".join(re.escape(alias).replace(r"\ ", r"\s+") for alias in aliases)
    for found in re.finditer(f"(?<![A-Za-z])({any_alias})(?![A-Za-z])", text):
        if character := owner.get(" ".join(found[0].split())):
            yield Label("names", *found.span(), character)


def labels_of(folder: Path) -> list[Label]:
    """Return all that is scored in the novel of `folder`."""
    text = (folder / "novel_text.txt").read_text("utf-8")
    labels = list(_names(text, pd.read_csv(folder / "character_info.csv")))
    ends_of_names = {label.end for label in labels}
    for row in pd.read_csv(folder / "quotation_info.csv").itertuples():
        parts = literal_eval(row.quoteByteSpans)
        if not row.speaker.startswith("_"):  # as a group or an unknown speaker does
            labels.append(Label("quotes", parts[0][0], parts[0][1], row.speaker))
            pronouns = (found for part in parts for found in _I.finditer(text, *part))
            labels += (Label("speaker", *found.span(), row.speaker) for found in pronouns)
        spans, meant = (
            chain(*literal_eval(x)) for x in (row.mentionSpansList, row.mentionEntitiesList)
        )
        for (start, end), characters in zip(spans, meant, strict=False):
            if len(characters) == 1 and characters[0][0] != "_" and end not in ends_of_names:
                measure = "addressee" if text[start:end].lower() in _YOU else "others"
                labels.append(Label(measure, start, end, characters[0]))
    return labels


def judged(labels: list[Label], findings: Findings, offsets: np.ndarray) -> pd.DataFrame:
    """Return each label's `measure`, whether it `is_right`, and our `basis` and `confidence`.

    `offsets` [word, (start, end)] are the places of the words in the novel's text.
    """
    mentions = pd.DataFrame(
        [
            (offsets[first, 0], offsets[last, 1], entity, basis, confidence)
            for entity, own in enumerate(
                zip(findings.clusters, findings.bases, findings.confidence, strict=True)
            )
            for (first, last), basis, confidence in zip(*own, strict=True)
        ],
        columns=["our_start", "end", "entity", "basis", "confidence"],
    )
    wanted = pd.DataFrame(labels).reset_index(names="label")
    # Schemes agree on where a mention ends, and less on where it starts.
    rows = wanted[wanted["measure"] != "quotes"].merge(mentions, "left", "end")
    rows = rows.assign(gap=(rows["our_start"] - rows["start"]).abs())
    rows = rows.sort_values(["gap", "our_start"]).drop_duplicates("label")
    rows = pd.concat(
        [rows, _with_speakers(wanted[wanted["measure"] == "quotes"], findings, offsets)]
    )
    names = rows[rows["measure"] == "names"].groupby(["entity", "character"]).size()
    held = names.sort_values(ascending=False, kind="stable").reset_index().drop_duplicates("entity")
    rows["is_right"] = (
        rows["entity"].map(held.set_index("entity")["character"]) == rows["character"]
    )
    # A character's names count only in the largest of the entities that stand for it.
    is_split_off = ~rows["entity"].isin(held.drop_duplicates("character")["entity"])
    rows.loc[(rows["measure"] == "names") & is_split_off, "is_right"] = False
    rows["has_names"] = rows["character"].isin(held["character"])
    return rows[["measure", "is_right", "basis", "confidence", "has_names"]].reset_index(drop=True)


def _with_speakers(quotes: pd.DataFrame, findings: Findings, offsets: np.ndarray) -> pd.DataFrame:
    """Return `quotes` with the speaker of our quotation that holds the middle of each."""
    ours = findings.quotations
    bounds = [(offsets[each.first, 0], offsets[each.last, 1]) for each in ours]
    places = pd.IntervalIndex.from_tuples(bounds, "left").get_indexer(
        (quotes["start"] + quotes["end"]) // 2
    )
    speakers = pd.DataFrame({"entity": [each.speaker for each in ours], "basis": "quotation"})
    speakers["confidence"] = [each.confidence for each in ours]
    return quotes.join(speakers.astype({"entity": float}).reindex(places).set_axis(quotes.index))
