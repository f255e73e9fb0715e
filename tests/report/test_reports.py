import csv
import gzip
import io
import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from pipeline.base.errors import UserError
from pipeline.config import load_params
from pipeline.measures.bootstrap import Bootstrap
from pipeline.measures.named import PERPLEXITY, PROTOCOLS, SeedScores, estimates_from, seed_sums
from pipeline.report import formats
from pipeline.report.overview import terminal_table
from pipeline.report.results import load_results
from pipeline.report.scorecard import load_scorecard, with_all_seeds
from pipeline.report.table import Number, Style, Table
from pipeline.report.viewer import first_shown
from tests.corpus.writers import jsonlines, write
from tests.helpers import cli, params_with, run_all_stages, shell, tiny_project

HOSTILE = "=1+1 </script><script>alert(1)</script> | *a* _b_ [c](d) $\\input{x} & 100% ~^# 语"


def read_csv(project, name):
    return pd.read_csv(project / f"reports/tables/{name}.csv")


def scores_of(project, run, seed):
    return pd.read_parquet(project / f"data/scores/{run}-{seed}/tokens.parquet")


def test_metrics_are_means_over_seeds_of_the_token_rows(finished_project):
    metrics = json.loads((finished_project / "reports/metrics.json").read_text())
    for run, figures in metrics.items():
        seeds = [scores_of(finished_project, run, seed) for seed in (1, 2)]
        for name, column in (
            ("all", "gold"),
            ("greedy", "greedy"),
            ("joint", "joint"),
            ("marginal", "marginal"),
        ):
            expected = np.mean([np.exp(rows[f"nll_{column}"].mean()) for rows in seeds])
            assert figures[f"ppl_{name}"] == pytest.approx(expected, abs=0.006)
        assert ("f1" in figures) == ("says_mention" in seeds[0])
    plain = metrics["rnn_small"]
    assert plain["ppl_all"] == plain["ppl_greedy"] == plain["ppl_joint"] == plain["ppl_marginal"]
    corpus = json.loads((finished_project / "reports/corpus.json").read_text())["test"]
    assert len(seeds[0]) == corpus["words"] + corpus["sentences"]


def test_table_1_has_setlm_twice_and_the_published_figures_beside_ours(finished_project):
    table = read_csv(finished_project, "table1").set_index(["Model", "Decisions"])
    metrics = json.loads((finished_project / "reports/metrics.json").read_text())["setlm"]
    assert table.loc["SetLM", "All"].to_dict() == {
        "gold": metrics["ppl_all"],
        "greedy": metrics["ppl_greedy"],
    }
    assert table.loc[("YangLM", "gold"), "Published all"] == 107
    ours = table.dropna(subset="All")
    assert ((ours["All low"] <= ours["All"]) & (ours["All"] <= ours["All high"])).all()
    assert ours["All seed sd"].notna().all()


def test_table_3_counts_where_each_model_decides_and_the_other_counts_all_tokens(finished_project):
    tables = [
        read_csv(finished_project, name).set_index("Model")
        for name in ("table3", "table3_all_tokens")
    ]
    for run, title in ("entitynlm", "EntityNLM"), ("setlm", "SetLM"):
        seeds = [scores_of(finished_project, run, seed) for seed in (1, 2)]
        mention_tokens = [rows[rows["referent"] > 0] for rows in seeds]
        everywhere = np.mean([rows["says_mention"].mean() for rows in mention_tokens])
        at_starts = np.mean(
            [rows.query("offset == 0")["says_mention"].mean() for rows in mention_tokens]
        )
        expected = [at_starts if run == "entitynlm" else everywhere, everywhere]
        assert [table.loc[title, "Recall"] / 100 for table in tables] == pytest.approx(
            expected, abs=6e-4
        )
    base_rate = 100 * (seeds[0]["referent"] > 0).mean()
    always = tables[1].loc["Always yes", ["Precision", "Recall"]].tolist()
    assert always == pytest.approx([base_rate, 100], abs=0.06)


def test_the_two_counts_differ_only_inside_the_mentions_of_a_model_with_lengths():
    rows = {
        "document": np.zeros(5, int),
        "unknown": np.zeros(5, bool),
        "token": np.arange(5),
        "referent": np.array([0, 1, 2, 2, 0]),
        "offset": np.array([0, 0, 1, 2, 0]),
        "says_mention": np.array([True, True, False, False, False]),
        "is_end": np.arange(5) == 4,
    }
    rows |= dict.fromkeys(("choice", "length", *(f"nll_{each}" for each in PROTOCOLS)), np.ones(5))

    def recall(counted_at, **more):
        bootstrap = Bootstrap(
            np.zeros(1), params_with({"report.mentions_counted_at": counted_at}).report
        )
        sums = seed_sums(SeedScores(rows | more, pd.DataFrame()), PERPLEXITY, rows["is_end"])
        return estimates_from([sums], PERPLEXITY, bootstrap)["recall"].value

    assert recall("decisions", predicted_length=np.ones(5)) == 1
    assert recall("tokens", predicted_length=np.ones(5)) == recall("decisions") == 1 / 3


def test_a_start_token_is_counted_for_each_sentence_and_costs_nothing(finished_project):
    expected = []
    for seed in 1, 2:
        rows = scores_of(finished_project, "rnn_small", seed)
        losses = [*rows["nll_gold"], *[0] * rows["is_end"].sum()]
        expected.append(np.exp(np.mean(losses) - rows.query("referent > 0")["nll_gold"].mean()))
    table = read_csv(finished_project, "table2").set_index(["Model", "Decisions"])
    ratio = table.loc[("RNN-64", "none"), "With a start token"]
    assert ratio == pytest.approx(np.mean(expected), abs=0.006)


def test_the_further_measures_are_means_over_the_tokens_that_they_name(finished_project):
    metrics = json.loads((finished_project / "reports/metrics.json").read_text())
    seeds = [scores_of(finished_project, "entitynlm", seed) for seed in (1, 2)]
    known = [rows[~rows["unknown"]] for rows in seeds]
    gaps = [
        rows["nll_gold"].mean() - rows.query("referent > 0")["nll_gold"].mean() for rows in known
    ]
    assert metrics["entitynlm"]["ppl_ratio_known"] == pytest.approx(np.exp(gaps).mean(), abs=6e-4)
    said_yes = [rows.query("referent > 0 and says_mention") for rows in seeds]
    right = np.nanmean([(rows["choice"] == rows["referent"]).mean() for rows in said_yes])
    assert metrics["entitynlm"]["choice_when_yes"] == pytest.approx(right, abs=6e-4)


def test_table_1_has_the_control_without_a_published_figure(finished_project):
    metrics = json.loads((finished_project / "reports/metrics.json").read_text())
    table = read_csv(finished_project, "table1").set_index(["Model", "Decisions"])
    control = table.loc["RNN-64", "mention bit"]
    assert (
        control["All"] == metrics["rnn_small"]["ppl_mention_bit"] < metrics["rnn_small"]["ppl_all"]
    )
    assert np.isnan(control["Published all"])
    assert "ppl_mention_bit" not in metrics["yanglm"]


def test_a_stored_scorecard_gives_the_same_intervals_and_joins_seed_by_seed(finished_project):
    params = load_params(finished_project / "params.yaml")
    stored = load_scorecard(finished_project / "data/scorecard.json.gz")
    singles = [
        load_results(params.model_copy(update={"seeds": [seed]}), finished_project).card
        for seed in params.seeds
    ]
    joined = with_all_seeds(singles)
    for run in stored.runs:
        for name, estimate in stored[run].items():
            np.testing.assert_array_equal(
                estimate.with_interval(True), joined[run][name].with_interval(True)
            )
    with pytest.raises(UserError, match="differ in their text or their vocabulary"):
        with_all_seeds([singles[0], replace(singles[1], vocabulary_digest="other")])


def test_the_terminals_table_fits_however_long_a_title_is(finished_project):
    results = load_results(load_params(finished_project / "params.yaml"), finished_project)
    results.runs["setlm"] = replace(results.runs["setlm"], title="A very long title " * 5)
    text = formats.to_text(terminal_table(results.card), 100)
    assert max(map(len, text.splitlines())) <= 100
    assert re.search(r"(?m)^YangLM +[\d.]+ \(107\) +[\d.]+ \(0.81\)", text)
    assert "|" not in text


def test_reports_say_that_the_stories_are_synthetic(finished_project):
    reports = finished_project / "reports"
    results = [
        path for path in (reports / "tables").iterdir() if path.stem not in ("runs", "settings")
    ]
    for path in (reports / "index.html", reports / "README.md", *results):
        assert "synthetic" in path.read_text(), path


def test_the_pages_need_nothing_from_outside_and_start_with_the_papers_tables(finished_project):
    reports = finished_project / "reports"
    html, markdown = ((reports / name).read_text() for name in ("index.html", "README.md"))
    assert all(
        link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', html)
    )
    assert re.findall(r'<table id="(\w+)"', html)[:4] == [
        "outcomes",
        "overview",
        "overview_decisions",
        "claims",
    ]
    for page in (html, markdown):
        assert page.count("compare orderings, not values") == 1
        assert page.index("Does a language") < page.index("Shown the true") < page.index("(107)")
    assert set(re.findall(r'<table id="(\w+)"', html)) == {
        path.stem for path in (reports / "tables").iterdir()
    }
    figures = {f"figures/{path.name}" for path in (reports / "figures").glob("*.png")}
    assert set(re.findall(r"\((figures/\S+)\)", markdown)) == figures
    assert html.count("<img") == len(figures) == 11


def test_on_a_phone_rows_become_cards_where_the_first_column_cannot_tell_them_apart(
    finished_project,
):
    html = (finished_project / "reports/index.html").read_text()
    as_cards = set(re.findall(r'<table id="(\w+)" class="cards"', html))
    assert {"table1", "table2", "recall_by_group"} <= as_cards
    assert not {"overview", "table3"} & as_cards


def test_scores_of_another_split_are_refused(finished_project, tmp_path):
    project = shutil.copytree(finished_project, tmp_path / "copy")
    tiny_project(project, {"evaluate.split": "dev"})
    assert "another corpus or split" in cli(project, "tables", fails=True).stderr


@pytest.mark.parametrize(
    ("file", "text"),
    [("history.csv", ""), ("history.csv", "epoch,dev_ppl\n"), ("model.json", "{}")],
)
def test_a_damaged_file_of_a_model_is_named(finished_project, tmp_path, file, text):
    project = shutil.copytree(finished_project, tmp_path / "copy")
    (project / "data/models/setlm-1" / file).write_text(text)
    assert f"setlm-1/{file} is damaged" in cli(project, "tables", fails=True).stderr


class _Elements(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(text)

    def handle_starttag(self, tag, _):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text.append(data)


@pytest.fixture(scope="module")
def hostile_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    name = HOSTILE.replace("/", "")
    texts = [[["secretword", HOSTILE, letter * 9] * 5] for letter in "abcdef"]
    lines = (jsonlines(f"{HOSTILE}{n}", (texts[n], [[[0, 0], [n + 8, n + 8]]])) for n in range(6))
    write(folder / name / "all.jsonl", "".join(lines))
    write(folder / name / f"{name}.jsonl", '{"sentences": 1}')
    runs = {
        "a_b": {"kind": "yanglm", "hidden": 4, "epochs": 1},
        "c": {"kind": "yanglm", "hidden": 5, "epochs": 1},
    }
    return run_all_stages(
        tiny_project(folder, {"corpus.source": name, "corpus.on_error": "skip", "runs": runs})
    )


def test_the_viewer_opens_where_mentions_are_in_sight():
    none, late, early = np.zeros((3, 1000), bool)
    late[500:], early[[3, 20]] = True, True
    assert first_shown([none, late, early]) == 2
    assert first_shown([none, late]) == 1
    assert first_shown([none, none]) == 0


def test_users_text_stays_text_in_the_pages(hostile_project):
    page = _Elements((hostile_project / "reports/index.html").read_text())
    assert "script" not in page.tags
    assert f"Entity language models on {HOSTILE.replace('/', '')}" in page.text
    assert "<script" not in (hostile_project / "reports/README.md").read_text()
    viewer = _Elements((hostile_project / "data/viewer.html").read_text())
    assert viewer.tags.count("script") == 2
    assert (
        HOSTILE in json.loads(next(text for text in viewer.text if text.startswith("{")))["words"]
    )


def test_skipped_documents_are_listed_and_no_corpus_text_is_in_the_reports(hostile_project):
    assert "no coreference" in read_csv(hostile_project, "skipped").iloc[0, 0]
    for path in (hostile_project / "reports").rglob("*.*"):
        assert b"secretword" not in path.read_bytes(), path
    scorecard = (hostile_project / "data/scorecard.json.gz").read_bytes()
    assert b"secretword" not in gzip.decompress(scorecard)


def test_users_text_stays_text_in_each_table_format():
    table = Table("t", HOSTILE, ["Name", "Value"], [[HOSTILE, Number(-1.5, Style(1), (-2, 1))]])
    header, row = csv.reader(io.StringIO(formats.to_csv(table)))
    assert (header[:4], row[:4]) == (
        ["Name", "Value", "Value low", "Value high"],
        [f"'{HOSTILE}", "-1.5", "-2.0", "1.0"],
    )
    line = formats.to_markdown(table).splitlines()[4]
    assert len(re.findall(r"(?<!\\)\|", line)) == 3
    assert r"\*a\* \_b\_ \[c\](d)" in line
    assert r"\$\textbackslash{}input\{x\} \& 100\%" in formats.to_latex(table)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_tables_compile(finished_project, hostile_project, tmp_path):
    files = [
        path
        for project in (finished_project, hostile_project)
        for path in project.glob("reports/tables/*.tex")
    ]
    body = "\\clearpage\n".join(path.read_text() for path in files)
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    write(tmp_path / "all.tex", f"{preamble}\\begin{{document}}\n{body}\\end{{document}}")
    shell(tmp_path, "pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex")
    assert (tmp_path / "all.pdf").stat().st_size
