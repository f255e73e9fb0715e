"""Reading corpora, and scoring one's coreference against another's."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

import pandas as pd

from pipeline.base.validation import validate
from pipeline.corpus.collect import annotated_texts
from pipeline.project.template import params_anywhere
from pipeline.text.rules import RuledMention
from pipeline.text.texts import word_columns


@dataclass(frozen=True)
class Corpus:
    """`tokens` has a row per word, and `mentions` one per mention, with why it is dropped."""

    tokens: pd.DataFrame
    mentions: pd.DataFrame


def read_corpus(path: str | PathLike[str]) -> Corpus:
    """Read a file or folder in any corpus format."""
    texts = list(annotated_texts(Path(path), params_anywhere().mentions))
    tags = [tag for text in texts for tag in text.document.tags]
    documents = [text.document for text in texts]
    spaces = [space for each in documents for space in each.spacing()]
    speakers = [name for each in documents for name in each.speakers or [None] * len(each.words)]
    mentions = [(text.name, *mention) for text in texts for mention in text.mentions or ()]
    return Corpus(
        tokens=pd.DataFrame(word_columns(texts)).assign(
            tag=tags, space_after=spaces, speaker=speakers
        ),
        mentions=pd.DataFrame(mentions, columns=["document", *RuledMention._fields]),
    )


def coref_score(
    key: str | PathLike[str],
    response: str | PathLike[str],
    *,
    singletons: bool = True,
    match: Literal["exact", "head"] = "exact",
    ignore_words: bool = False,
) -> pd.DataFrame:
    """MUC, B-cubed, CEAF-e, LEA and the CoNLL mean of `response` against `key`, as fractions."""
    from pipeline.coref.scoring import CorefOptions, score_corpora

    given = {"singletons": singletons, "match": match, "ignore_words": ignore_words}
    options = validate(CorefOptions, given, "Wrong argument")
    return score_corpora(Path(key), Path(response), options, params_anywhere().report)
