"""What is known about the paper's corpus, the English part of CoNLL-2012."""

import re
from collections.abc import Iterable, Mapping

OFFICIAL_DOCUMENTS = {"train": 2802, "dev": 343, "test": 348}
PAPER_VOCABULARY = 11_539

_RELEASE_FILE = re.compile(r"\.v4_(gold|auto)_(conll|skel)")
_ONTONOTES_FILE = re.compile(r"(gold|auto)_(conll|skel)|english.*\.jsonlines")


def is_release(file_names: Iterable[str]) -> bool:
    """Whether the files are named as those of the CoNLL-2012 release are."""
    return any(_RELEASE_FILE.search(name) for name in file_names)


def resembles(file_names: Iterable[str]) -> bool:
    return any(_ONTONOTES_FILE.search(name) for name in file_names)


def compare_documents(found: Mapping[str, int]) -> str:
    if not found:
        return "Without CoNLL-2012's three splits, this does not count as the paper's corpus."
    splits = ", ".join(
        f"{split} {found.get(split, 0):,} of {official:,} ({found.get(split, 0) - official:+,})"
        for split, official in OFFICIAL_DOCUMENTS.items()
    )
    verdict = "so this is" if found == OFFICIAL_DOCUMENTS else "so this does not count as"
    return f"Documents against CoNLL-2012's: {splits}, {verdict} the paper's corpus."


def compare_vocabulary(size: int) -> str:
    return f"The paper's has {PAPER_VOCABULARY:,} entries ({size - PAPER_VOCABULARY:+,} here)."
