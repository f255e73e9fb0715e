"""The measures of coreference, against their definitions and a published example."""

import json
from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.coref.measures import measure_counts, precision_recall_f1
from tests.corpus.writers import conll2012, jsonlines, story, write
from tests.helpers import cli

clusterings = st.dictionaries(st.integers(0, 8), st.integers(0, 3)).map(
    lambda labels: [{m for m in labels if labels[m] == label} for label in set(labels.values())]
)


def recall_by_definition(key, response):
    """Return each measure's numerator and denominator of recall, computed by brute force."""

    def parts(entity):
        return {next((i for i, r in enumerate(response) if m in r), ("alone", m)) for m in entity}

    def links(entity):
        return set(combinations(sorted(entity), 2)) or {(*entity, *entity)}

    size = max(len(key), len(response))
    padded = [[*side, *[set()] * (size - len(side))] for side in (key, response)]
    best = max(
        sum(2 * len(k & r) / (len(k) + len(r)) for k, r in zip(padded[0], order, strict=True))
        for order in permutations(padded[1])
    )
    mentions, response_links = sum(map(len, key)), set().union(*map(links, response))
    return [
        (sum(len(k) - len(parts(k)) for k in key), mentions - len(key)),
        (sum(len(k & r) / len(k) for k in key for m in k for r in response if m in r), mentions),
        (best, len(key)),
        (sum(len(k) * len(links(k) & response_links) / len(links(k)) for k in key), mentions),
    ]


@given(clusterings, clusterings)
def test_each_measure_is_its_definition(key, response):
    expected = [recall_by_definition(key, response), recall_by_definition(response, key)]
    np.testing.assert_allclose(
        measure_counts(key, response), np.stack(expected, axis=1), atol=1e-12
    )


def test_the_published_example():
    """Pradhan et al. (2014) give the first three, and Moosavi and Strube (2016) LEA."""
    scores = precision_recall_f1(measure_counts(["abc", "defg"], ["ab", "cd", "fghi"]))
    published = [[0.4, 0.4], [0.5, 0.42], [0.43, 0.65], [0.33, 0.24]]
    np.testing.assert_allclose(scores[:, :2], published, atol=0.005)


def corpus(path, writer, clusters):
    """Write a story for each name in `clusters`, annotated with its entry, and return `path`."""
    documents = (writer(name, (story(name)[0], spans)) for name, spans in clusters.items())
    return write(path, "".join(documents))


PAIR, OTHER, SINGLE = [[0, 1], [6, 6]], [[3, 4], [8, 8]], [[2, 2]]


def test_counts_add_up_over_documents_in_any_order_and_format(tmp_path):
    corpus(tmp_path / "key", conll2012, {"a": [PAIR, OTHER], "b": [], "c": [PAIR, SINGLE]})
    corpus(tmp_path / "out", jsonlines, {"c": [], "b": [PAIR], "a": [PAIR, OTHER, [[6, 6]]]})
    result = cli(tmp_path, "coref-score", "key", "out", "--json")
    kept = json.loads(result.stdout)
    assert "1 span(s) are in a second entity" in result.stderr
    assert kept["muc"] == pytest.approx({"precision": 2 / 3, "recall": 2 / 3, "f1": 2 / 3})
    assert kept["b3"]["recall"] == pytest.approx(4 / 7)
    assert kept["conll"] == pytest.approx(np.mean([kept[m]["f1"] for m in ("muc", "b3", "ceafe")]))
    low, high = kept["f1_intervals"]["conll"]
    assert low < kept["conll"] < high
    dropped = cli(tmp_path, "coref-score", "key", "out", "--no-singletons").stdout
    assert dropped.count("66.67") == 13
    assert "dropped on both sides" in dropped


def test_nothing_found_gives_zero_and_one_document_no_interval(tmp_path):
    key = corpus(tmp_path / "a", jsonlines, {"a": [[[0, 0], [1, 1]]]})
    nothing = corpus(tmp_path / "b", jsonlines, {"a": []})
    table = pipeline.coref_score(key, nothing)
    assert table["f1"].tolist() == [0] * 5
    assert table["f1_low"].isna().all()
    with pytest.raises(pipeline.UserError, match="the key has no mention"):
        pipeline.coref_score(nothing, key)


@pytest.mark.parametrize(
    ("names", "message"),
    [("a", "response has no document 2, 'b_0'"), ("ax", "word 6 is 'wb' in the key and 'wx'")],
)
def test_the_first_difference_is_named(tmp_path, names, message):
    corpus(tmp_path / "key", jsonlines, {name: [PAIR] for name in "ab"})
    corpus(tmp_path / "out", jsonlines, {name: [PAIR] for name in names})
    assert message in cli(tmp_path, "coref-score", "key", "out", fails=True).stderr
