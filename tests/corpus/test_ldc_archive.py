"""Filling CoNLL-2012 skeletons from a mock of the LDC's OntoNotes archive."""

import shutil
import tarfile

import pandas as pd
import pytest

from pipeline.corpus.ldc_archive import tree_leaves
from tests.helpers import cli, tiny_project

ANNOTATIONS = "ontonotes-release-5.0/data/files/data/english/annotations"
TREES = """(TOP (S (EDITED (NP (PRP I)) (, --))
        (NP-SBJ-1 (NNP {name}))
        (VP (VBD left) (NP (-NONE- *-1)))
        (. /.)))

(TOP (S (NP (PRP She)) (VP (VBD saw) (NP (PRP herself)) (-LRB- -LRB-) (NN caf\u00e9))))
"""
FIRST = [("NNP", "{name}", "(1)"), ("VBD", "left", "(1)"), (".", "/.", "-")]
SECOND = [("PRP", "She", "(2)"), ("VBD", "saw", "-"), ("PRP", "herself", "(2)")]
SECOND += [("-LRB-", "-LRB-", "-"), ("NN", "caf\u00e9", "-")]
FILES = {  # the last two have no mention, and only one of them has a coreference layer
    "nw/wsj/00/wsj_0001": "train",
    "bc/p2.5_a2e/00/p2.5_a2e_0002": "development",
    "nw/wsj/23/wsj_2300": "conll-2012-test",
    "nw/wsj/00/wsj_0003": "train",
    "nw/wsj/00/wsj_0004": "train",
}


def write(path, text):
    """Write text to a file, creating its folders."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def conll(name, masked, bare):
    """Return a CoNLL-2012 file's text, in which name of two sentences is a part of its own.

    Its words are `[WORD]` if it is `masked`, and it has no mentions if it is `bare`.
    """
    lines = []
    for part, sentence in enumerate((FIRST, SECOND)):
        lines.append(f"#begin document ({name}); part {part:03}")
        for place, (tag, word, mention) in enumerate(sentence):
            word = "[WORD]" if masked else word.format(name=name[-4:])
            mention = "-" if bare else mention
            lines.append(f"{name}  {part}  {place}  {word}  {tag}  *  -  -  -  Ann  *  {mention}")
        lines += ["", "#end document"]
    return "\n".join(lines) + "\n"


@pytest.fixture
def mock(tmp_path, monkeypatch):
    """Return a folder with the archive, a mirror of skeletons, and the files that they give."""
    monkeypatch.setenv("ENTITYLM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("ENTITYLM_MIRROR", str(tmp_path / "mirror"))
    for number, (name, split) in enumerate(FILES.items()):
        place, bare = f"{split}/data/english/annotations/{name}", number > 2
        skeleton = tmp_path / f"mirror/conll-formatted-ontonotes-5.0/{place}.gold_skel"
        write(skeleton, conll(name, True, bare))
        write(tmp_path / f"ldc/{ANNOTATIONS}/{name}.parse", TREES.format(name=name[-4:]))
        if number < 4:
            write(tmp_path / f"filled/{place}.gold_conll", conll(name, False, bare))
    write(tmp_path / f"ldc/{ANNOTATIONS}/nw/wsj/00/wsj_0003.coref", "")
    shutil.make_archive(tmp_path / "LDC2013T19", "gztar", tmp_path / "ldc")
    return tmp_path


def project_on(source):
    """Return the folder of a new project whose corpus is `source`."""
    folder = source.parent / f"project-{source.name}"
    return tiny_project(folder, {"corpus.source": str(source)})


@pytest.mark.parametrize("source", ["LDC2013T19.tar.gz", "ldc", "ldc/ontonotes-release-5.0"])
def test_the_archive_gives_the_tables_of_its_filled_skeletons(mock, source):
    projects = [project_on(mock / name) for name in (source, "filled")]
    for project in projects:
        cli(project, "fetch")
        cli(project, "parse")
    for table in ("documents", "tokens", "mentions"):
        actual, expected = (pd.read_parquet(p / f"data/corpus/{table}.parquet") for p in projects)
        pd.testing.assert_frame_equal(actual, expected)
    assert len(actual) == 12


def test_a_tree_without_words_is_still_a_tree():
    trees = "(TOP (X (-NONE- *))) ( (S (EDITED (NN a)) (NN b\u00a0c)) )"
    assert list(tree_leaves(trees)) == [[], [("NN", "b\u00a0c")]]


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("VBD saw", "NN saw", "wsj_0001.gold_skel:9: the archive's word for this line has another"),
        ("(VBD saw)", "", "wsj_0001.gold_skel:8: this sentence has 5 word(s), but its tree"),
        ("(TOP (S (NP (PRP She", "(TOP (TOP (S (NP (PRP She", "has no tree for it"),
    ],
)
def test_a_tree_that_does_not_fit_is_refused_with_file_and_line(mock, old, new, expected_message):
    write(mock / f"ldc/{ANNOTATIONS}/nw/wsj/00/wsj_0001.parse", TREES.replace(old, new))
    assert expected_message in cli(project_on(mock / "ldc"), "fetch", fails=True).stderr


def test_a_broken_archive_is_named(mock):
    (mock / "cut.tgz").write_bytes((mock / "LDC2013T19.tar.gz").read_bytes()[:300])
    with tarfile.open(mock / "other.tar", "w") as archive:
        archive.add(mock / "filled", "filled")
    (mock / f"ldc/{ANNOTATIONS}/nw/wsj/23/wsj_2300.parse").unlink()
    for source, expected_message in (
        ("cut.tgz", "cut short or damaged"),
        ("other.tar", "unpack any other archive"),
        ("ldc", "lacks nw/wsj/23/wsj_2300.parse"),
    ):
        assert expected_message in cli(project_on(mock / source), "fetch", fails=True).stderr
