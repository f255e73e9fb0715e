"""Reading annotated corpora, and scoring one annotation of coreference against another."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from pipeline.api.arguments import NameOrFolder, as_path, exported
from pipeline.base.validation import validate
from pipeline.corpus.collect import annotated_texts
from pipeline.project.template import params_anywhere
from pipeline.text.rules import RuledMention
from pipeline.text.texts import word_columns


@dataclass(frozen=True)
class Corpus:
    """An annotated corpus as two tables. `read_corpus` returns one.

    Attributes:
        tokens: A row per word. `document` is its text's name, and `sentence` and `position` count
            from 0 in that text. Then come the `word`, its part of speech in `tag`, whether there
            is a `space_after` it, and its `speaker`.
        mentions: A row per mention, with its `document` and the positions of its `first` and
            `last` word. `entity` is our number for its entity, and `label` is the file's.
            `discontinuous` says that it has a gap. `dropped` names the rule that keeps it from
            the models, such as "singleton", and is empty if it is kept.
    """

    tokens: pd.DataFrame
    mentions: pd.DataFrame


@exported
def read_corpus(path: NameOrFolder) -> Corpus:
    """Return the words and mentions of an annotated corpus.

    Args:
        path: A file or folder in CoNLL-2012, CoNLL-U, JSON lines or another format that we read.

    Returns:
        A `Corpus`. Its table `tokens` has a row per word, and `mentions` a row per mention.
        `help(Corpus)` explains their columns. In a project, the rules under `mentions` in
        params.yaml decide which mentions count as dropped.

    Example:
        >>> pipeline.read_corpus("dev.conllu").mentions["entity"].nunique()
    """
    texts = list(annotated_texts(as_path(path, "path"), params_anywhere().mentions))
    tags, spaces, speakers = [], [], list[str | None]()
    for text in texts:
        tags += text.document.tags
        spaces += text.document.spacing()
        speakers += text.document.speakers or [None] * len(text.document.words)
    tokens = pd.DataFrame(word_columns(texts))
    mentions = [(text.name, *mention) for text in texts for mention in text.mentions or ()]
    return Corpus(
        tokens=tokens.assign(tag=tags, space_after=spaces, speaker=speakers),
        mentions=pd.DataFrame(mentions, columns=["document", *RuledMention._fields]),
    )


@exported
def coref_score(
    key: NameOrFolder,
    response: NameOrFolder,
    *,
    singletons: bool = True,
    match: Literal["exact", "head"] = "exact",
    ignore_words: bool = False,
) -> pd.DataFrame:
    """Return the usual scores of one annotation of coreference against the right one.

    Args:
        key: The corpus file or folder with the right answers.
        response: The corpus file or folder that is scored. It has the same words.
        singletons: False leaves out, on both sides, the entities that have one mention.
        match: "exact" pairs mentions that have the same words, and "head" those with one head.
        ignore_words: Let the two sides spell their words differently.

    Returns:
        A row for each measure, among them MUC, B-cubed, CEAF-e and LEA, and a last row `conll`
        for the mean of the first three. `precision`, `recall` and `f1` are fractions. `f1_low`
        and `f1_high` bound a bootstrap interval over the documents.

    Example:
        >>> pipeline.coref_score("gold.conllu", "found.conllu").loc["conll", "f1"]
    """
    from pipeline.coref.scoring import CorefOptions, score_corpora

    arguments = {"singletons": singletons, "match": match, "ignore_words": ignore_words}
    options = validate(CorefOptions, arguments, "Wrong argument")
    paths = as_path(key, "key"), as_path(response, "response")
    return score_corpora(*paths, options, params_anywhere().report)
