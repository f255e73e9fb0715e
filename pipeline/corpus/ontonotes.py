"""Recognising the paper's corpus, which is the English part of CoNLL-2012 (from OntoNotes)."""

import re
from collections.abc import Iterable, Mapping

OFFICIAL_DOCUMENTS = {"train": 2802, "dev": 343, "test": 348}  # Each part counts as a document.
_PAPER_VOCABULARY_SIZE = 11_539

_RELEASE_FILE = re.compile(r"\.v4_(gold|auto)_(conll|skel)")
_ONTONOTES_FILE = re.compile(r"(gold|auto)_(conll|skel)|english.*\.jsonlines")


def is_release(file_names: Iterable[str]) -> bool:
    """Return whether any file is named as in the CoNLL-2012 release, such as `x.v4_gold_conll`."""
    return any(_RELEASE_FILE.search(name) for name in file_names)


def resembles(file_names: Iterable[str]) -> bool:
    """Return whether any file is named as in some version of OntoNotes, or its usual jsonlines."""
    return any(_ONTONOTES_FILE.search(name) for name in file_names)


def compare_documents(documents_per_split: Mapping[str, int]) -> str:
    """Return a sentence that compares the sizes of a corpus's splits with CoNLL-2012's."""
    if not documents_per_split:
        return "Without CoNLL-2012's three splits, this does not count as the paper's corpus."
    comparisons = []
    for split, official in OFFICIAL_DOCUMENTS.items():
        count = documents_per_split.get(split, 0)
        comparisons.append(f"{split} {count:,} of {official:,} ({count - official:+,})")
    is_official = documents_per_split == OFFICIAL_DOCUMENTS
    verdict = "so this is" if is_official else "so this does not count as"
    return (
        f"Documents against CoNLL-2012's: {', '.join(comparisons)}, {verdict} the paper's corpus."
    )


def compare_vocabulary(size: int) -> str:
    """Return a sentence that compares a vocabulary's size with that in the EntityNLM paper."""
    difference = size - _PAPER_VOCABULARY_SIZE
    return f"The paper's has {_PAPER_VOCABULARY_SIZE:,} entries ({difference:+,} here)."
