"""Reading every corpus format, refusing broken files, and writing corpora back."""

import gzip
import json
import re
import unicodedata
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.base.errors import InputError
from pipeline.corpus.collect import read_documents
from pipeline.corpus.inspection import Inspection
from pipeline.corpus.readers import limits, text
from pipeline.corpus.writers import write_corpus
from pipeline.text.document import MODEL_LABELLED_NOTE
from tests.corpus.writers import WRITERS, conll2012, conllu, gum, jsonlines, story, write
from tests.helpers import cli, params_with

CASES = Path(__file__).with_name("cases")
EXPECTED = json.loads((CASES / "expected.json").read_text())
EXPECTED |= {
    f"formats/{name}": case
    for name, case in json.loads((CASES / "formats/expected.json").read_bytes()).items()
}
PARAMS = params_with({"corpus.on_error": "fail"})
TRICKY = [
    "NA",
    "null",
    "#",
    "#begin",
    "#end",
    "-",
    "_",
    "|",
    "(1)",
    "*",
    "12",
    "{",
    "a\u00a0b",
    "x\u2028y",
    "语言",
    '"',
]
each_writer = pytest.mark.parametrize("writer", WRITERS)


def read(path):
    """Return the words, number of sentences and clusters of each document in a corpus."""
    keys = ("tokens", "sentences", "clusters")
    return [
        {key: document[key] for key in keys}
        for document in Inspection(path, PARAMS, False).documents()
    ]


def as_read(document):
    """Return what `read` should give for a test document."""
    sentences, clusters = document
    tokens = [word for sentence in sentences for word in sentence]
    return {
        "tokens": tokens,
        "sentences": len(sentences),
        "clusters": sorted(map(sorted, clusters)),
    }


@pytest.mark.parametrize("name", EXPECTED)
def test_cases(tmp_path, name):
    expected = EXPECTED[name]
    result = cli(tmp_path, "inspect", CASES / name, "--json", fails="refuse" in expected)
    if "refuse" in expected:
        assert (
            f"{name}:{expected['line']}: " if expected["line"] else f"{name}: "
        ) in result.stderr
        assert not result.stdout
        assert expected.get("says", "") in result.stderr
    else:
        assert "Format: " in (described := cli(tmp_path, "inspect", CASES / name).stdout)
        assert expected.get("inspect_must_not_say", "Traceback") not in described
        for actual, wanted in zip(
            json.loads(result.stdout)["documents"], expected["documents"], strict=True
        ):
            assert {key: actual[key] for key in wanted} == wanted


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("empty_nodes_zero_mentions.conllu", "dropped_no_words"),
        ("discontinuous_mention.conllu", "mentions_discontinuous"),
    ],
)
def test_unusual_mentions_are_counted(tmp_path, name, count):
    assert (
        json.loads(cli(tmp_path, "inspect", CASES / name, "--stats", "--json").stdout)[count] == 1
    )


def test_a_skeleton_is_refused_with_the_way_to_its_words_unless_allowed(tmp_path):
    skeleton = CASES / "refuse_skeleton_words.conll"
    assert "LDC2013T19" in cli(tmp_path, "inspect", skeleton, fails=True).stderr
    assert "[[WORD] [WORD]]1" in cli(tmp_path, "inspect", skeleton, "--allow-masked").stdout


def test_a_skeletons_refusal_names_no_flag_in_python():
    with pytest.raises(InputError, match="allow_masked") as refusal:
        read(CASES / "refuse_skeleton_words.conll")
    assert "--" not in refusal.value.way_out


VARIANTS = {
    "bom and crlf": lambda source: source.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda source: source.replace("\n", "\r").encode(),
    "utf-16": lambda source: source.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda source: source.encode("utf-16-be"),
    "gzip": lambda source: gzip.compress(source.encode()),
    "spaces": lambda source: source.replace("\t", "   ").encode(),
    "tabs": lambda source: source.replace("  ", "\t").encode(),
    "trailing blanks": lambda source: source.replace("\n", " \t\n").encode(),
    "trimmed lines": lambda source: source.replace("\t\n", "\n").encode(),
    "blank lines around": lambda source: f"\n \n{source}\n\n".encode(),
    "no last newline": lambda source: source.rstrip("\n").encode(),
}


@each_writer
@pytest.mark.parametrize("variant", VARIANTS)
def test_how_a_file_was_saved_changes_nothing(tmp_path, monkeypatch, writer, variant):
    documents = [([TRICKY, ["Zoë", "left"]], [[[0, 2], [16, 16]]]), story(1)]
    path = write(
        tmp_path / "corpus",
        VARIANTS[variant]("".join(writer(f"d{i}", d) for i, d in enumerate(documents))),
    )
    monkeypatch.setattr(text, "_HEAD_BYTES", 257)  # it ends inside a line, or a character
    assert read(path) == list(map(as_read, documents))


@st.composite
def documents(draw):
    """Return a random test document, whose words include some that could pass for markup."""
    word = st.sampled_from(TRICKY) | st.text(
        st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=5
    )
    sentences = draw(st.lists(st.lists(word, min_size=1, max_size=6), min_size=1, max_size=4))
    sentences[0].append("end")  # not all underscores
    offset = st.integers(0, sum(map(len, sentences)) - 1)
    clusters = []
    for spans in draw(
        st.lists(st.sets(st.tuples(offset, offset), min_size=1, max_size=4), max_size=4)
    ):
        cluster = []
        for first, last in sorted({tuple(sorted(span)) for span in spans}):
            # Brackets cannot say that two mentions of one entity cross.
            if not any(start < first <= end < last for start, end in cluster):
                cluster.append([first, last])
        clusters.append(cluster)
    return sentences, clusters


@each_writer
@given(written=st.lists(documents(), min_size=1, max_size=3))
def test_random_documents_are_read_back_unchanged(tmp_path_factory, writer, written):
    source = "".join(writer(f"d{index}", document) for index, document in enumerate(written))
    assert read(write(tmp_path_factory.getbasetemp() / "random", source)) == list(
        map(as_read, written)
    )


SCRAPS = [
    b"(",
    b")",
    b"|",
    b"\t",
    b"\n",
    b" ",
    b"#",
    b"[",
    b"]",
    b'"',
    b"-1",
    b"9" * 30,
    b"\xff",
    b"\0",
    b"null",
    b"[1/2]",
    b".",
]
edits = st.lists(
    st.tuples(st.integers(0, 1000), st.integers(0, 12), st.sampled_from([b"", *SCRAPS])),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize(
    "name", [name for name in EXPECTED if name.endswith(("u", "l")) and "refuse" not in name]
)
@given(edits=edits, zipped=st.booleans())
def test_a_mutated_file_is_read_or_refused_but_never_crashes(tmp_path_factory, name, edits, zipped):
    data = (CASES / name).read_bytes()
    data = gzip.compress(data, mtime=0) if zipped and len(edits) == 1 else data
    for place, length, scrap in edits:
        at = place * len(data) // 1000
        data = data[:at] + scrap + data[at + length :]
    path = write(tmp_path_factory.getbasetemp() / "mutated", data)
    with suppress(InputError):
        assert list(Inspection(path, PARAMS, False).description(with_sample=True))
        for document in read(path):
            spans = [span for cluster in document["clusters"] for span in cluster]
            assert all(0 <= first <= last < len(document["tokens"]) for first, last in spans)


def test_a_file_that_opens_with_a_form_feed_is_refused_without_a_crash(tmp_path):
    with pytest.raises(InputError, match="no coreference in a known format"):
        read(write(tmp_path / "prose", "\x0c\nhello\n"))


GOOD_LINE = jsonlines("a", story(0))


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (
            GOOD_LINE + jsonlines("b", ([["x"]], [[[0, 1]]])),
            "bad:2: the span [0, 1] is out of range",
        ),
        (GOOD_LINE + "\n" + '{"sentences": [["x"]]}', "bad:3: there is no coreference"),
        (GOOD_LINE + '{"sentences": [[1]], "clusters": []}', "bad:2: `sentences` is not"),
        (GOOD_LINE + '{"sentences": [["\\ud800"]], "clusters": []}', "bad:2: a word holds half"),
        (GOOD_LINE + GOOD_LINE[:40], "bad:2: the line is not valid JSON"),
        ("#FORMAT=WebAnno TSV 3.2\n#T_CH=C|a|b\n1-1\t0-3\t*->1-1\t*[1]\t\n", "bad:3: '1-1"),
        ("#FORMAT=WebAnno TSV 3.2\n#T_CH=C|a|b\n1-1\t0-3\t\t_\t_\n", "lacks its word"),
        ("#FORMAT=WebAnno TSV 3.2\n#T_CH=C|a|b\n1-1\t0-3\ta\tb\t_\t_\n", "a stray tab"),
        (GOOD_LINE + "[" * 100_000, "bad:2: the JSON is nested too deeply"),
        (
            conll2012("a", ([["x", "Zoe"]], [])).encode().replace(b"Zoe", b"Zo\xeb\x81"),
            "bad:3: the text is not valid UTF-8",
        ),
        (gzip.compress(GOOD_LINE.encode(), mtime=0)[:-12], "bad: the gzip data is damaged"),
        (conll2012("a", story(0)).replace("  -\n", "\n"), "bad:4: '*' is not a coreference"),
        (conll2012("a", story(0)) + "a 0 0 x -\n", "bad:14: this line follows `#end document`"),
        (
            conllu("a", ([["x"]], [])).replace("global.Entity", "note"),
            "bad: there is no coreference",
        ),
        (
            gum("a", story(0)).replace("(1\n", "(1" * 1001 + "\n"),
            "bad:2: mentions are nested deeper",
        ),
        ("", "bad: the file is empty"),
        ("Just some prose.\n", "bad: the file has no coreference in a known format"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and value.startswith("bad") else "",
)
def test_bad_input_gets_one_message_with_its_place(tmp_path, content, expected_message):
    write(tmp_path / "bad", content)
    message = cli(tmp_path, "inspect", "bad", fails=True).stderr
    assert expected_message in message
    assert message.count("\n") == 1


@pytest.mark.parametrize(
    ("limit", "filler", "expected_message"),
    [
        ("MAX_LINE_CHARACTERS", b"x", "line is longer"),
        ("MAX_DOCUMENT_LINES", b"\n", "document is over"),
        ("MAX_DOCUMENT_CHARACTERS", b"# comment\n", "document is over"),
    ],
)
def test_limits_stop_reading_before_the_end_of_a_gzip_file(
    tmp_path, monkeypatch, limit, filler, expected_message
):
    monkeypatch.setattr(limits, limit, 1000)
    cut_off = gzip.compress(b"#begin document\n" + filler * 4_000_000)[:-8]  # an error if reached
    with pytest.raises(InputError, match=expected_message):
        read(write(tmp_path / "large", cut_off))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_damaged_byte_far_into_a_file_is_told_with_its_line(tmp_path, line_end):
    good = jsonlines("a", story("\u00e9")).replace("\n", line_end).encode()
    with pytest.raises(InputError, match="a:301: the text is not valid UTF-8"):
        read(write(tmp_path / "a", good * 300 + good.replace(b"Ann", b"A\xffn") + good))


@pytest.mark.parametrize("writer", [conll2012, gum, conllu])
def test_a_file_without_headers_is_one_document(tmp_path, writer):
    rows = [line for line in writer("a", story(0)).splitlines(True) if line[0] != "#"]
    assert read(write(tmp_path / "bare", "".join(rows))) == [as_read(story(0))]


def test_spaces_inside_tab_separated_cells(tmp_path):
    path = write(tmp_path / "a", "#begin document\na\t0\t0\tSan Jose\tNNP\t(1) (2)\n")
    assert read(path) == [
        {"tokens": ["San Jose"], "sentences": 1, "clusters": [[[0, 0]], [[0, 0]]]}
    ]


def test_escape_codes_in_a_corpus_do_not_reach_the_terminal(tmp_path):
    write(tmp_path / "a", jsonlines("a", ([["\x1b[2Jx", "y"]], [[[0, 0], [1, 1]]])))
    assert "[\\x1b[2Jx]1" in cli(tmp_path, "inspect", "a").stdout


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("#begin document a\n1 1984 1984 CD CD (1)\n2 ended end V V -\n", ["1984", "ended"]),
        ("#begin document\n1984 0 0 Ala N (1)\n1984 0 1 left V -\n", ["Ala", "left"]),
        ("#begin document\n0 San Jose (1)\n1 grew -\n", ["San Jose", "grew"]),
        (
            "#\xa0global.columns\xa0= ID FORM IDENTITY\n1\tAla\t(EntityID=1)\n2\tleft\t_\n",
            ["Ala", "left"],
        ),
        ("1\tAla\tN\t(1)\n2\tleft\tV\t_\n", ["Ala", "left"]),
        ('{"sentences": [["Ala", "left"]], "predicted_clusters": [[[0, 0]]]}', ["Ala", "left"]),
        (
            "#FORMAT=WebAnno TSV 3.2\n#T_SP=Pos|a|b\n#T_SP=Mark|\n#T_CH=Coref|type|relation\n\n"
            "1-1\t0-3\tA\\_b\tx->9-9\t_\t*\t_\t_\n1-1.1\t0-1\tA\t_\t_\t_\t*[1]\t*->1-1\n"
            "1-2\t4-8\tleft\t_\t_\t_\t_\t_\n",
            ["A_b", "left"],
        ),
    ],
)
def test_other_layouts(tmp_path, text, tokens):
    assert read(write(tmp_path / "a", text)) == [
        {"tokens": tokens, "sentences": 1, "clusters": [[[0, 0]]]}
    ]


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("webanno_chain_layer.tsv", lambda text: text.replace("\t", " \t ")),
        ("webanno_chain_layer.tsv", lambda text: text.replace("\t", ";")),
        ("webanno_chain_layer.tsv", lambda text: re.sub(r"([^\t\n]+)\t", r'"\1"\t', text)),
        ("byte_level_pieces.jsonl", lambda text: unicodedata.normalize("NFD", text)),
    ],
)
def test_a_file_saved_another_way_reads_the_same(tmp_path, name, saved):
    clean = CASES / "formats" / name
    other = saved(clean.read_text(encoding="utf-8"))
    assert other != clean.read_text(encoding="utf-8")
    assert read(write(tmp_path / name, other)) == read(clean)


@pytest.mark.parametrize("name", [n for n in EXPECTED if n.startswith("formats") and "." in n])
@given(data=st.data())
@settings(max_examples=15)
def test_damage_to_another_tools_file_gets_a_message_or_is_read(tmp_path_factory, name, data):
    parts = re.findall(r"\w+|\W", (CASES / name).read_text(encoding="utf-8"))
    place = data.draw(st.integers(0, len(parts) - 1))
    parts[place] = data.draw(st.sampled_from(["", "(", ")", "null", "99", "[]", "\n"]))
    with suppress(InputError):
        for document in read(write(tmp_path_factory.getbasetemp() / "damaged", "".join(parts))):
            spans = [span for cluster in document["clusters"] for span in cluster]
            assert all(0 <= first <= last < len(document["tokens"]) for first, last in spans)


@pytest.mark.parametrize("suffix", [".conllu", ".conll", ".jsonl"])
@given(st.lists(documents(), min_size=1, max_size=2))
@settings(max_examples=20)
def test_what_convert_writes_reads_back_the_same(tmp_path_factory, suffix, drawn):
    folder = tmp_path_factory.getbasetemp()
    source = write(folder / "in", "".join(jsonlines(f"a {i}", d) for i, d in enumerate(drawn)))
    write_corpus(read_documents(source, PARAMS.mentions), folder / f"out{suffix}")
    expected = list(map(as_read, drawn))
    for document, (sentences, clusters) in zip(expected, drawn, strict=True):
        if suffix == ".conllu":  # which cannot hold a mention across sentences, so those are joined
            spans = [span for cluster in clusters for span in cluster]
            ends = accumulate(map(len, sentences))
            document["sentences"] = sum(not any(a < end <= b for a, b in spans) for end in ends)
    assert read(folder / f"out{suffix}") == expected


def test_convert_writes_nothing_that_a_format_cannot_hold(tmp_path):
    write(tmp_path / "in", jsonlines("a", ([list("wxyz")], [[[0, 2], [1, 3]]])))
    assert "cross" in cli(tmp_path, "convert", "in", "--out", "o.conll", fails=True).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    assert "Wrote 1 document" in cli(tmp_path, "convert", "in", "--out", "o.jsonl").stdout


@pytest.mark.parametrize(
    "content",
    [
        "1\tThe cat sat.\n\n2\tIt left.\n",
        "1\tThe porter then carried all 2 trunks to the gate.\n",
        "1\tShe gave the old man 3 coins for it.\n\n2\tHe gave the old dog 4 bones for it.\n",
        "1 The cat sat (2)\n2 It left (3)\n3 Nobody came -\n",
        "1\ta\tThe cat sat.\t-\n2\tb\tIt left.\t-\n",
        "1\ta\tThe cat sat.\t(1)\n2\tb\tIt left.\t-\n",
        "1\tcat\t(1)\n2\tdog\t(2)\n",
        "1\tcat\t-\n2\tdog\t-\n",
        "exp\t1\t1\tThe cat sat.\t(1)\nexp\t1\t2\tIt left.\t-\n",
        "1\ta\tThe cat sat.\t4\t5\t6\t7\t8\t9\t10\n2\tb\tIt left.\t4\t5\t6\t7\t8\t9\t10\n",
        "1\tcat\t3\t4\t5\t6\t7\t8\t9\t10\n2\tdog\t3\t4\t5\t6\t7\t8\t9\t10\n",
        "1\tThe\tcat\tsat\ton\tthe\tmat\tall\tday\t.\n2\tA\tdog\tlay\ton\tthe\trug\tall\tday\t.\n",
    ],
)
def test_lists_and_tables_of_items_are_no_corpus(tmp_path, content):
    with pytest.raises(InputError, match="no coreference in a known format"):
        read(write(tmp_path / "items.txt", content))


@pytest.mark.parametrize("suffix", [".conllu", ".conll", ".jsonl"])
@pytest.mark.parametrize("origin", ["", MODEL_LABELLED_NOTE])
def test_every_document_of_a_resolvers_file_is_model_labelled(tmp_path, suffix, origin):
    source = write(tmp_path / "in", jsonlines("a", story(0)) + jsonlines("b", story(1)))
    write_corpus(read_documents(source, PARAMS.mentions), out := tmp_path / f"o{suffix}", origin)
    labelled = [document.model_labelled for document in read_documents(out, PARAMS.mentions)]
    assert labelled == [bool(origin)] * 2
