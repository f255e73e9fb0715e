"""The measures of coreference: MUC, B-cubed, CEAF-e, LEA, and the CoNLL mean of the first three.

Each compares a *response*, the entities that a system found, with a *key*, the annotated ones.
The first three follow the reference scorer (Pradhan et al. 2014), and LEA follows Moosavi and
Strube (2016). All depend only on the entities' sizes, and on the mentions that pairs of them share.

A document gives *counts*: the numerator and denominator of each measure's recall and precision.
Those add up over documents, and only their sums are divided.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from pipeline.config import ReportParams
from pipeline.measures.bootstrap import Bootstrap, Estimate

Clustering = Sequence[Collection[Hashable]]  # These are entities, of which no two share a mention.

_MEASURES = ("muc", "b3", "ceafe", "lea")
_HIGHEST_GAIN = 2**24  # For matching, similarities are rounded to whole numbers up to this.


# The counts of one document


def distinct_entities(
    clusters: Iterable[Iterable[Sequence[int]]], singletons: bool
) -> list[list[tuple[int, ...]]]:
    """Return the clusters as lists of spans, with each span only in the first cluster that has it.

    Clusters that are left empty are dropped. So are those of one span, unless `singletons` is true.
    """
    owner_of: dict[tuple[int, ...], int] = {}
    entities = [
        [span for span in map(tuple, cluster) if owner_of.setdefault(span, index) == index]
        for index, cluster in enumerate(clusters)
    ]
    fewest_mentions = 1 if singletons else 2
    return [entity for entity in entities if len(entity) >= fewest_mentions]


def measure_counts(key: Clustering, response: Clustering) -> np.ndarray:
    """Return the counts that score one document's predicted entities against its annotated ones.

    `key` has the annotated entities, and `response` the predicted. The axes are [(MUC, B-cubed,
    CEAF-e, LEA), (recall, precision), (numerator, denominator)]. Counts add up over documents.
    """
    # Only the P pairs of a key entity K and a response entity R that share a mention matter.
    response_entity_of = {
        mention: index for index, entity in enumerate(response) for mention in entity
    }
    shared_by_pair = Counter(
        (index, response_entity_of[mention])
        for index, entity in enumerate(key)
        for mention in entity
        if mention in response_entity_of
    )
    pairs = np.array(list(shared_by_pair), dtype=int).reshape(-1, 2).T  # [2, P]
    shared = np.array(list(shared_by_pair.values()), dtype=float)  # [P] |K & R|
    key_sizes = np.array([len(entity) for entity in key], dtype=float)
    response_sizes = np.array([len(entity) for entity in response], dtype=float)
    key_size_in_pair, response_size_in_pair = key_sizes[pairs[0]], response_sizes[pairs[1]]

    # CEAF-e matches the entities one to one, by the similarity 2 |K & R| / (|K| + |R|).
    similarity = 2 * shared / (key_size_in_pair + response_size_in_pair)
    matched_similarity = similarity[best_pairs(pairs, similarity)].sum()

    def recall_counts(
        sizes: np.ndarray, size_in_pair: np.ndarray, other_size_in_pair: np.ndarray
    ) -> list[tuple[float, float]]:
        """Return each measure's numerator and denominator for recalling the entities of a side."""
        # LEA gives K its size times the share of its links that R has too. A singleton has one
        # link, to itself, which only another singleton has too.
        lea_credit = np.where(
            size_in_pair > 1,
            shared * (shared - 1) / np.maximum(size_in_pair - 1, 1),
            other_size_in_pair == 1,
        )
        # MUC counts links, of which n mentions need n - 1.
        muc = (shared - 1).sum(), (sizes - 1).sum()
        # B-cubed gives each shared mention the credit |K & R| / |K|.
        b_cubed = (shared**2 / size_in_pair).sum(), sizes.sum()
        ceaf_e = matched_similarity, len(sizes)
        lea = lea_credit.sum(), sizes.sum()
        return [muc, b_cubed, ceaf_e, lea]

    # Precision is recall with the key and the response exchanged.
    recall = recall_counts(key_sizes, key_size_in_pair, response_size_in_pair)
    precision = recall_counts(response_sizes, response_size_in_pair, key_size_in_pair)
    return np.stack([recall, precision], axis=1)


def best_pairs(pairs: np.ndarray, similarity: np.ndarray) -> np.ndarray:
    """Return a mask [pairs] of those in the one-to-one matching with the highest total similarity.

    `pairs` [2, pairs] holds each possible pair's index on either side, such as a gold and a
    predicted entity, and `similarity` [pairs] is positive. The problem stays sparse, so a novel
    needs no huge matrix even if all its entities connect.
    """
    if not len(similarity):
        return np.zeros(0, bool)
    rows, columns = (np.unique(side, return_inverse=True)[1].astype(np.int32) for side in pairs)
    # The solver must match every row. So each gets a spare column, which gains nothing.
    every_row = np.arange(rows.max() + 1, dtype=np.int32)
    spare_columns = columns.max() + 1 + every_row
    cells = np.append(rows, every_row), np.append(columns, spare_columns)
    # Whole numbers keep rounding errors out of the search.
    gains = np.round(similarity / similarity.max() * _HIGHEST_GAIN)
    gains = np.append(gains, np.zeros(len(every_row)))
    # Every cost is at least 1, since a sparse matrix takes 0 for a missing cell.
    costs = csr_array((_HIGHEST_GAIN + 1 - gains, cells))
    _, column_of_row = min_weight_full_bipartite_matching(costs)
    return column_of_row[rows] == columns


# From counts to the figures of a corpus


def precision_recall_f1(counts: np.ndarray) -> np.ndarray:
    """Return the scores of MUC, B-cubed, CEAF-e and LEA, from 0 to 1, given their counts.

    `counts` is [..., 4 measures, (recall, precision), (numerator, denominator)], and the result is
    [..., 4 measures, (precision, recall, F1)].
    """
    recall, precision = np.moveaxis(_ratio_or_zero(counts[..., 0], counts[..., 1]), -1, 0)
    f1 = _ratio_or_zero(2 * precision * recall, precision + recall)
    return np.stack([precision, recall, f1], axis=-1)


def _ratio_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return numerator / denominator, or 0 where the denominator is 0."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def conll_f1(counts: np.ndarray) -> np.ndarray:
    """Return the CoNLL F1 from 0 to 1, which is the mean F1 of MUC, B-cubed and CEAF-e.

    `counts` is [..., 4 measures, (recall, precision), (numerator, denominator)], and the result has
    its leading axes.
    """
    return precision_recall_f1(counts)[..., :3, 2].mean(-1)


def score_table(document_counts: np.ndarray, params: ReportParams) -> pd.DataFrame:
    """Return a corpus's coreference scores from 0 to 1, with a row per measure.

    The rows are `muc`, `b3`, `ceafe`, `lea` and `conll`, which has no precision or recall. The
    columns are `precision`, `recall`, `f1`, and `f1_low` and `f1_high`, which bound F1's bootstrap
    interval over documents. `document_counts` stacks each document's `measure_counts`.
    """
    totals = document_counts.sum(0)
    table = pd.DataFrame(precision_recall_f1(totals), _MEASURES, ["precision", "recall", "f1"])
    table.loc["conll", "f1"] = conll_f1(totals)
    estimates = f1_estimates(document_counts, params).values()
    table[["f1_low", "f1_high"]] = [estimate.with_interval()[1:] for estimate in estimates]
    return table.rename_axis("measure")


def f1_estimates(document_counts: np.ndarray, params: ReportParams) -> dict[str, Estimate]:
    """Return a corpus's F1 under "muc", "b3", "ceafe", "lea" and "conll", each from 0 to 1.

    Each estimate includes its bootstrap resamples over documents. `document_counts` stacks each
    document's `measure_counts`, the numerators and denominators of recall and precision.
    """
    bootstrap = Bootstrap(np.arange(len(document_counts)), params)
    resampled = bootstrap.totals(document_counts)  # [1 + resamples, 4, 2, 2]
    samples = dict(zip(_MEASURES, precision_recall_f1(resampled)[..., 2].T, strict=True))
    samples["conll"] = conll_f1(resampled)
    return {name: bootstrap.stack([f1]) for name, f1 in samples.items()}
