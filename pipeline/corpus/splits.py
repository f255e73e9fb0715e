"""Putting documents into train, dev and test, and leaving out those that should not be used.

These functions work on a corpus's *entries*, of which there is one for each document. They set an
entry's `split` and `dropped` in place, and return *notes*: sentences that tell the user what was
done. A corpus has *named splits* if its files' names or its source file divide it.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from pipeline.base.errors import InputError, quoted
from pipeline.config import CorpusParams
from pipeline.corpus import ontonotes
from pipeline.corpus.collect import Entry
from pipeline.corpus.overlap import first_shared_word, passage_digests
from pipeline.text.document import SPLITS

# The user is warned if more than this share of the documents have no mention.
_MOST_SHARE_WITHOUT_MENTIONS = 0.2


def documents_per_split(entries: list[Entry]) -> dict[str, int]:
    """Return the number of documents in each split that has any."""
    return dict(Counter(entry.split for entry in entries if entry.split))


def is_papers_corpus(entries: list[Entry]) -> bool:
    """Return whether every split has exactly as many documents as in English CoNLL-2012."""
    return documents_per_split(entries) == ontonotes.OFFICIAL_DOCUMENTS


def total_counts(entries: list[Entry], split: str | None = None) -> Counter[str]:
    """Return the numbers of "words", "mentions" and so on, summed over one split's documents.

    `entries` has a summary of each document. If `split` is None, all of them count.
    """
    counts: Counter[str] = Counter()
    for entry in entries:
        if split is None or entry.split == split:
            counts.update(entry.counts)
    return counts


def drop_unannotated_files(entries: list[Entry], params: CorpusParams) -> list[str]:
    """Mark the documents of files without any mention as dropped, in their summaries `entries`.

    Return a list with a note for the user, or [] if there were none. Training on a file without a
    coreference layer would teach that nothing is an entity. The CoNLL-2012 release is left whole,
    as is any corpus if `params.drop_unannotated_files` is off.
    """
    is_release = is_papers_corpus(entries) or ontonotes.is_release(entry.file for entry in entries)
    if is_release or not params.drop_unannotated_files:
        return []
    annotated_files = {entry.file for entry in entries if entry.counts["mentions"]}
    unannotated = [entry for entry in entries if entry.file not in annotated_files]
    if not unannotated:
        return []
    for entry in unannotated:
        entry.split, entry.dropped = None, "unannotated_file"
    return [
        f"Left out {len({entry.file for entry in unannotated}):,} file(s) without a single mention "
        f"({len(unannotated):,} document(s)); see corpus.drop_unannotated_files."
    ]


def settle_splits(entries: list[Entry], has_named_splits: bool, params: CorpusParams) -> list[str]:
    """Set the split of each document that is not dropped, and return notes for the user.

    With `has_named_splits`, the files' own splits are used, and a missing dev or test split may be
    cut from another. Otherwise the documents are divided at random.
    """
    in_use = [entry for entry in entries if not entry.dropped]
    if has_named_splits:
        notes = _drop_without_split(in_use)
        # The splits of OntoNotes are official, so a missing one is not made up.
        if not ontonotes.resembles(entry.file for entry in entries):
            notes += _cut_missing_split(in_use, params)
    else:
        notes = _split_at_random(in_use, params)
    without_mentions = sum(not entry.counts["mentions"] for entry in in_use if entry.split)
    if without_mentions > _MOST_SHARE_WITHOUT_MENTIONS * len(in_use):
        notes.append(
            f"{without_mentions:,} of {len(in_use):,} documents have no mention. If they were "
            "never annotated, remove them: they teach that nothing is an entity."
        )
    return notes


def _drop_without_split(entries: list[Entry]) -> list[str]:
    """Drop the documents whose file is in no split, and return a note if there were some."""
    without_split = [entry for entry in entries if entry.split is None]
    if not without_split:
        return []
    for entry in without_split:
        entry.dropped = "no_split"
    return [
        f"Left out {len(without_split):,} document(s) whose file is in no split, such as "
        f"{without_split[0].file}."
    ]


def _cut_missing_split(entries: list[Entry], params: CorpusParams) -> list[str]:
    """Move random documents into dev or test if just that one is missing, and return a note if so.

    Many corpora keep their test split secret, and some have no development split. A missing test
    split takes half of dev if that has two documents or more. Otherwise train gives the documents.
    """
    sizes = documents_per_split(entries)
    if len(sizes) != 2 or "train" not in sizes:
        return []
    if "dev" not in sizes:
        missing, donor, share = "dev", "train", params.dev_share
    elif sizes["dev"] > 1:
        missing, donor, share = "test", "dev", 0.5
    else:
        missing, donor, share = "test", "train", params.test_share
    # At least one document moves, unless it is the donor's last.
    moved_count = min(max(1, round(sizes[donor] * share)), sizes[donor] - 1)
    donor_entries = [entry for entry in entries if entry.split == donor]
    for entry in _shuffled(donor_entries, params)[:moved_count]:
        entry.split = missing
    return [
        f"The corpus has no annotated {missing} split, so {moved_count:,} document(s) of {donor} "
        f"were taken for it at random, with corpus.split_seed {params.split_seed}."
    ]


def _split_at_random(entries: list[Entry], params: CorpusParams) -> list[str]:
    """Divide the documents into train, dev and test at random, and return a note that says so."""
    dev_size = max(1, round(len(entries) * params.dev_share))
    test_size = max(1, round(len(entries) * params.test_share))
    train_size = max(1, len(entries) - dev_size - test_size)
    for index, entry in enumerate(_shuffled(entries, params)):
        if index < train_size:
            entry.split = "train"
        elif index < train_size + dev_size:
            entry.split = "dev"
        else:
            entry.split = "test"
    return [
        "File names do not divide the corpus into train, dev and test, so its documents were "
        f"split at random with corpus.split_seed {params.split_seed}."
    ]


def _shuffled(entries: list[Entry], params: CorpusParams) -> list[Entry]:
    """Return the entries in a random order that is fixed by their texts and `split_seed`."""
    # Ordering by a hash of the text makes the split independent of the files' names and order.
    salt = str(params.split_seed).encode()
    return sorted(entries, key=lambda entry: hashlib.sha256(salt + entry.text_digest).digest())


def drop_repeated_text(
    entries: list[Entry], read_words: Callable[[], Iterable[Sequence[str]]]
) -> list[str]:
    """Drop held-out documents that share a passage with an earlier split, and return notes on them.

    Dev is compared with train, and test with both. Each call of `read_words` must give the words
    of every entry afresh, in the entries' order.
    """
    if is_papers_corpus(entries):
        return []  # Published figures are on exactly these documents.
    notes = []
    for index, split in enumerate(SPLITS[1:], 1):
        earlier_splits = SPLITS[:index]
        earlier_digests = passage_digests(
            words
            for entry, words in zip(entries, read_words(), strict=True)
            if entry.split in earlier_splits
        )
        repeats = [
            entry
            for entry, words in zip(entries, read_words(), strict=True)
            if entry.split == split and first_shared_word(words, earlier_digests) is not None
        ]
        for entry in repeats:
            entry.split, entry.dropped = None, "in_another_split"
        if repeats:
            notes.append(
                f"Left out {len(repeats):,} document(s) of {split} that share text with "
                f"{' or '.join(earlier_splits)}, such as {quoted(repeats[0].name)}."
            )
    return notes


def check_splits(source: Path, entries: list[Entry], has_named_splits: bool) -> None:
    """Raise InputError unless train, dev and test each have a mention that no filter drops."""
    if not total_counts(entries)["mentions"]:
        cause = "there is no coreference: no document has a mention"
        raise InputError(source, None, cause, "Give a corpus with coreference annotation.")
    for split in SPLITS:
        counts = total_counts(entries, split)
        if not counts["documents"]:
            way_out = (
                "Each of train, dev and test needs a file or folder of that name with annotated "
                "documents. Or give the training file alone, to have it split at random."
                if has_named_splits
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
