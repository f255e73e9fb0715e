"""Putting documents into train, dev and test, and leaving out those that should not be used."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from pipeline.base.errors import InputError, quoted
from pipeline.config import CorpusParams
from pipeline.corpus import ontonotes
from pipeline.corpus.collect import Entry
from pipeline.corpus.overlap import digests_of, shared_from
from pipeline.text.document import SPLITS

_MANY_BARE = 0.2


def documents_per_split(entries: list[Entry]) -> dict[str, int]:
    return dict(Counter(entry.split for entry in entries if entry.split))


def is_papers_corpus(entries: list[Entry]) -> bool:
    return documents_per_split(entries) == ontonotes.OFFICIAL_DOCUMENTS


def totals(entries: list[Entry], split: str | None = None) -> Counter[str]:
    counts: Counter[str] = Counter()
    for entry in entries:
        if split in (None, entry.split):
            counts.update(entry.counts)
    return counts


def drop_unannotated_files(entries: list[Entry], params: CorpusParams) -> list[str]:
    """Training on a file without a coreference layer would teach that nothing is an entity."""
    is_release = is_papers_corpus(entries) or ontonotes.is_release(e.file for e in entries)
    if is_release or not params.drop_unannotated_files:
        return []
    annotated = {entry.file for entry in entries if entry.counts["mentions"]}
    unannotated = [entry for entry in entries if entry.file not in annotated]
    for entry in unannotated:
        entry.split, entry.dropped = None, "unannotated_file"
    if not unannotated:
        return []
    return [
        f"Left out {len({entry.file for entry in unannotated}):,} file(s) without a single mention "
        f"({len(unannotated):,} document(s)); see corpus.drop_unannotated_files."
    ]


def settle_splits(entries: list[Entry], named: bool, params: CorpusParams) -> list[str]:
    """Give each document in use its split, and say what a user would not expect."""
    in_use = [entry for entry in entries if not entry.dropped]
    notes = _drop_unplaced(in_use) if named else _split_by_seed(in_use, params)
    if named and not ontonotes.resembles(entry.file for entry in entries):
        notes += _cut_missing_split(in_use, params)
    bare = sum(not entry.counts["mentions"] for entry in in_use if entry.split)
    if bare > _MANY_BARE * len(in_use):
        notes.append(
            f"{bare:,} of {len(in_use):,} documents have no mention. If they were never "
            "annotated, remove them: they teach that nothing is an entity."
        )
    return notes


def drop_repeated_text(
    entries: list[Entry], texts: Callable[[], Iterable[Sequence[str]]]
) -> list[str]:
    """Hold out nothing that an earlier split has. Each call of `texts` gives the entries' words."""
    if is_papers_corpus(entries):
        return []  # published figures are on exactly these documents
    notes = []
    for index, split in enumerate(SPLITS[1:], 1):
        pairs = zip(entries, texts(), strict=True)
        known = digests_of(words for entry, words in pairs if entry.split in SPLITS[:index])
        repeats = [
            entry
            for entry, words in zip(entries, texts(), strict=True)
            if entry.split == split and shared_from(words, known) is not None
        ]
        for entry in repeats:
            entry.split, entry.dropped = None, "in_another_split"
        if repeats:
            notes.append(
                f"Left out {len(repeats):,} document(s) of {split} that share text with "
                f"{' or '.join(SPLITS[:index])}, such as {quoted(repeats[0].name)}."
            )
    return notes


def _drop_unplaced(entries: list[Entry]) -> list[str]:
    unplaced = [entry for entry in entries if entry.split is None]
    for entry in unplaced:
        entry.dropped = "no_split"
    if not unplaced:
        return []
    return [
        f"Left out {len(unplaced):,} document(s) whose file is in no split, such as "
        f"{unplaced[0].file}."
    ]


def _shuffled(entries: list[Entry], params: CorpusParams) -> list[Entry]:
    # Ordering by a hash of the text makes the split independent of file names and order.
    salt = str(params.split_seed).encode()
    return sorted(entries, key=lambda entry: hashlib.sha256(salt + entry.fingerprint).digest())


def _cut_missing_split(entries: list[Entry], params: CorpusParams) -> list[str]:
    """Many corpora keep their test split secret, and some have no development split."""
    sizes = documents_per_split(entries)
    if len(sizes) != 2 or "train" not in sizes:
        return []
    missing = "test" if "dev" in sizes else "dev"
    if missing == "test" and sizes["dev"] > 1:
        donor, share = "dev", 0.5
    else:
        donor, share = "train", params.test_share if missing == "test" else params.dev_share
    size = min(max(1, round(sizes[donor] * share)), sizes[donor] - 1)
    for entry in _shuffled([entry for entry in entries if entry.split == donor], params)[:size]:
        entry.split = missing
    return [
        f"The corpus has no annotated {missing} split, so {size:,} document(s) of {donor} were "
        f"taken for it at random, with corpus.split_seed {params.split_seed}."
    ]


def _split_by_seed(entries: list[Entry], params: CorpusParams) -> list[str]:
    shuffled = _shuffled(entries, params)
    dev = max(1, round(len(entries) * params.dev_share))
    test = max(1, round(len(entries) * params.test_share))
    train = max(1, len(entries) - dev - test)
    for index, entry in enumerate(shuffled):
        entry.split = "train" if index < train else "dev" if index < train + dev else "test"
    return [
        "File names do not divide the corpus into train, dev and test, so its documents were "
        f"split at random with corpus.split_seed {params.split_seed}."
    ]


def check_splits(source: Path, entries: list[Entry], named: bool) -> None:
    if not totals(entries)["mentions"]:
        cause = "there is no coreference: no document has a mention"
        raise InputError(source, None, cause, "Give a corpus with coreference annotation.")
    for split in SPLITS:
        counts = totals(entries, split)
        if not counts["documents"]:
            way_out = (
                "Each of train, dev and test needs a file or folder of that name with annotated "
                "documents. Or give the training file alone, to have it split at random."
                if named
                else "A corpus needs at least three annotated documents."
            )
            raise InputError(source, None, f"the {split} split is empty", way_out)
        if not counts["mentions_kept"]:
            raise InputError(
                source,
                None,
                f"the {split} split has no mention that the rules keep "
                f"({counts['mentions']:,} annotated)",
                "Check its annotation with `inspect`, and the `mentions` settings.",
            )
