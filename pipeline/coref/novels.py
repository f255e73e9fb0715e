"""Scoring a resolver on whole novels, against the Project Dialogism Novel Corpus (PDNC).

PDNC (Vishnubhotla, Hammond and Hirst 2022) gives each quotation's speaker, the characters that it
mentions, and the characters' names. From those we make *labels*: stretches of the text, each with
the character that it should be given to. A label counts towards one of five *measures*:

- "names": a name that only one character has, anywhere in the novel.
- "quotes": a quotation, whose character is its speaker.
- "speaker": an "I", "me" or the like in a quotation.
- "addressee": a "you" or the like in a quotation.
- "others": any other mention in a quotation.

One of the resolver's entities counts as the character whose names it has most often, since that is
whom a reader of its table would take it for.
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
_PDNC_DIGEST = "926b4d0545a6665dcdf7bf1fd80e6ddddbcb443545be8c6bfde961bf06effac1"

_FIRST_PERSON = re.compile("(?<![A-Za-z])(I|[Mm](e|y|ine|yself))(?![A-Za-z])")
_SECOND_PERSON = ("you", "your", "yours", "yourself", "thou", "thee", "thy")
# PDNC lists these among the names of one character, though anyone may be called so.
_NOT_A_NAME = re.compile(
    r"[^A-Z].*|(The|A) .*|Madame?|Sir|Sahib|Mother|Father|Mamma|Papa|Ma|Pa|Aunt|Uncle|Doctor"
)


class NovelLabel(NamedTuple):
    """A stretch of a novel's text, with the character that PDNC gives it."""

    measure: str  # "names", "quotes", "speaker", "addressee" or "others"
    start: int  # the offset of its first letter in the text
    end: int  # the offset after its last letter
    character: str  # the character's main name in PDNC


def novel_folder(novel: str) -> Path:
    """Return the cached folder with a PDNC novel's text and annotation, fetched if need be."""
    return cached_files(_PDNC, "PDNC", _PDNC_DIGEST) / "data" / novel


# What PDNC says


def read_novel_labels(folder: Path) -> list[NovelLabel]:
    """Return the gold labels of the novel in `folder`, from the Project Dialogism Novel Corpus.

    A label is a stretch of the text with its character: a name, a quotation with its speaker, or a
    mention inside a quotation.
    """
    text = (folder / "novel_text.txt").read_text("utf-8")
    labels = list(_name_labels(text, pd.read_csv(folder / "character_info.csv")))
    name_ends = {label.end for label in labels}
    for quotation in pd.read_csv(folder / "quotation_info.csv").itertuples():
        # A quotation has several parts if a tag such as "said Ann" interrupts it.
        parts = literal_eval(quotation.quoteByteSpans)
        if _is_one_character(quotation.speaker):
            labels.append(NovelLabel("quotes", parts[0][0], parts[0][1], quotation.speaker))
            for part in parts:
                for pronoun in _FIRST_PERSON.finditer(text, *part):
                    labels.append(NovelLabel("speaker", *pronoun.span(), quotation.speaker))

        spans = chain(*literal_eval(quotation.mentionSpansList))
        referents = chain(*literal_eval(quotation.mentionEntitiesList))
        for (start, end), characters in zip(spans, referents, strict=False):
            # A mention that ends in a name has been labelled under "names" already.
            if len(characters) == 1 and _is_one_character(characters[0]) and end not in name_ends:
                measure = "addressee" if text[start:end].lower() in _SECOND_PERSON else "others"
                labels.append(NovelLabel(measure, start, end, characters[0]))
    return labels


def _is_one_character(name: str) -> bool:
    """Return False for PDNC's names of a group or of someone unknown, which start with "_"."""
    return not name.startswith("_")


def _name_labels(text: str, characters: pd.DataFrame) -> Iterator[NovelLabel]:
    """Yield the offsets and the character of each name in `text` that only one character has.

    `characters` is PDNC's table character_info.csv.
    """
    bearers_of: dict[str, set[str]] = {}
    for character, aliases in zip(characters["Main Name"], characters["Aliases"], strict=True):
        for alias in (character, *literal_eval(aliases)):
            if not _NOT_A_NAME.fullmatch(alias):
                bearers_of.setdefault(alias, set()).add(character)
    # Longer names are tried first, so that "Hale" is not found inside "Mrs. Hale". A line may
    # break wherever a name has a space.
    longest_first = sorted(bearers_of, key=lambda alias: (-len(alias), alias))
    any_alias = "|".join(re.escape(alias).replace(r"\ ", r"\s+") for alias in longest_first)
    for match in re.finditer(f"(?<![A-Za-z])({any_alias})(?![A-Za-z])", text):
        bearers = bearers_of.get(" ".join(match[0].split()), set())
        if len(bearers) == 1:
            [character] = bearers
            yield NovelLabel("names", *match.span(), character)


# How the resolver does


def judge_novel_labels(
    labels: list[NovelLabel], findings: Findings, offsets: np.ndarray
) -> pd.DataFrame:
    """Return a row per gold label, which says whether the resolver gave it to the right character.

    A label is a name, mention or quotation with its annotated character. An entity of the resolver
    counts as the character whose names it has most often.

    The columns are the label's kind (`measure`), whether the resolver `is_right`, the kind of
    evidence (`basis`) and `confidence` of its decision, which are NaN if it made none, and
    `has_names`, which says whether any of its entities counts as that character. The rows are not
    in the order of `labels`.

    `offsets` [words, 2] holds the start and end of each word in the novel's text.
    """
    table = pd.DataFrame(labels).reset_index(names="label")
    is_quotation = table["measure"] == "quotes"
    rows = pd.concat(
        [
            _with_mentions(table[~is_quotation], findings, offsets),
            _with_speakers(table[is_quotation], findings, offsets),
        ]
    )

    # `identities` has a row per entity with its character, the entity with most such names first.
    is_name = rows["measure"] == "names"
    name_counts = rows[is_name].groupby(["entity", "character"]).size()
    commonest_first = name_counts.sort_values(ascending=False, kind="stable").reset_index()
    identities = commonest_first.drop_duplicates("entity")
    character_of_entity = identities.set_index("entity")["character"]
    rows["is_right"] = rows["entity"].map(character_of_entity) == rows["character"]

    # A character's names count only in the largest of the entities that stand for it.
    largest_entities = identities.drop_duplicates("character")["entity"]
    is_split_off = ~rows["entity"].isin(largest_entities)
    rows.loc[is_name & is_split_off, "is_right"] = False
    rows["has_names"] = rows["character"].isin(identities["character"])
    return rows[["measure", "is_right", "basis", "confidence", "has_names"]].reset_index(drop=True)


def _with_mentions(labels: pd.DataFrame, findings: Findings, offsets: np.ndarray) -> pd.DataFrame:
    """Return the table of gold mentions `labels`, joined with the predicted mention at each.

    That adds its `entity`, the kind of evidence for it (`basis`) and its `confidence`. Schemes of
    annotation agree on where a mention ends, and less on where it starts. So it is the mention with
    the same end and the nearest start. If none ends there, the three are NaN.
    """
    entities = zip(findings.clusters, findings.bases, findings.confidence, strict=True)
    mentions = pd.DataFrame(
        [
            (offsets[first, 0], offsets[last, 1], entity, basis, confidence)
            for entity, (spans, bases, confidences) in enumerate(entities)
            for (first, last), basis, confidence in zip(spans, bases, confidences, strict=True)
        ],
        columns=["found_start", "end", "entity", "basis", "confidence"],
    )
    rows = labels.merge(mentions, how="left", on="end")
    rows = rows.assign(gap=(rows["found_start"] - rows["start"]).abs())
    return rows.sort_values(["gap", "found_start"]).drop_duplicates("label")


def _with_speakers(labels: pd.DataFrame, findings: Findings, offsets: np.ndarray) -> pd.DataFrame:
    """Return the table of gold quotations `labels`, joined with the predicted speaker of each.

    That adds the speaker's `entity`, the `confidence` in it, and a `basis` of "quotation". They
    come from the found quotation that holds the gold one's middle, and are NaN if none does.
    """
    quotations = findings.quotations
    bounds = [(offsets[quote.first, 0], offsets[quote.last, 1]) for quote in quotations]
    middles = (labels["start"] + labels["end"]) // 2
    # The index is -1 where no quotation holds the middle, and `reindex` gives NaN for that.
    quotation_indices = pd.IntervalIndex.from_tuples(bounds, closed="left").get_indexer(middles)
    speakers = pd.DataFrame(
        {
            "entity": [quote.speaker for quote in quotations],
            "basis": "quotation",
            "confidence": [quote.confidence for quote in quotations],
        }
    ).astype({"entity": float})
    return labels.join(speakers.reindex(quotation_indices).set_axis(labels.index))
