"""What an experiment needs beside scores: samples in a table, a plot, and what made each output."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import pipeline
from tests.corpus.writers import write
from tests.helpers import cli, released_model

MODEL = released_model("entity_pointer")
PROMPTS = "item,prompt\n007,[Dunia]4 lit [Noren]2.\n008,[Noren]1 slept.\n"
ITEMS = pd.DataFrame(
    [
        (condition, f"{name} slept.", f"{pronoun} lit", "a candle.")
        for name in ("Dunia", "Noren", "She", "He")
        for condition, pronoun in (("$a$ <b>", "She"), ("_other", "He"))
    ],
    columns=["condition", "context", "critical", "after"],
)
REGIONS = ["context", "critical", "after"]


def test_a_table_of_prompts_gives_a_row_per_sample_that_its_seed_draws_again(tmp_path):
    write(tmp_path / "p.csv", PROMPTS)
    options = "--text-column", "prompt", "--samples", 3, "--length", 6
    cli(tmp_path, "generate", MODEL, "p.csv", *options, "--out", "o.parquet")
    rows, model = pd.read_parquet(tmp_path / "o.parquet"), pipeline.load_model(MODEL)
    assert list(rows) == ["item", "prompt", "document", "sample", "seed", "continuation"]
    assert rows["item"].tolist() == ["007"] * 3 + ["008"] * 3
    assert rows["sample"].tolist() == [1, 2, 3] * 2
    assert rows["seed"].is_unique
    assert rows["continuation"].nunique() > 2
    for row in rows.itertuples():
        again = pipeline.generate(model, row.prompt, length=6, seed=row.seed).query("generated")
        assert "".join(pipeline.to_text(again).split()) == row.continuation.replace(" ", "")
    assert len(pipeline.generate(model, samples=2, length=2)) == 2


@pytest.mark.parametrize(
    ("command", "more"),
    [("score", ["--marked", "--mentions"]), ("next", ["--out"]), ("generate", ["--out"])],
)
def test_a_csv_has_the_users_columns_and_can_say_what_made_it(tmp_path, command, more):
    write(tmp_path / "p.csv", PROMPTS)
    cli(
        tmp_path, command, MODEL, "p.csv", "--text-column", "prompt", "--provenance", *more, "o.csv"
    )
    rows = pd.read_csv(tmp_path / "o.csv", dtype=str)
    assert rows["item"].unique().tolist() == ["007", "008"]
    assert set(rows["entitylm_model"]) == {str(MODEL)}
    assert rows["entitylm_revision"].str.fullmatch("[0-9a-f]{64}").all()
    assert rows["entitylm_version"].str.fullmatch(r".+\+[0-9a-f]{12}").all()
    assert json.loads(rows["entitylm_options"][0])["text_column"] == ["prompt"]


def test_parquet_and_pages_always_say_what_made_them(tmp_path):
    write(tmp_path / "a.txt", "Dunia slept.")
    for out in ("o.parquet", "o.html"):
        cli(tmp_path, "score", MODEL, "a.txt", "--seed", 77, "--out", out)
    made = json.loads(pq.read_schema(tmp_path / "o.parquet").metadata[b"entitylm.provenance"])
    assert made["options"]["seed"] == 77
    assert made["revision"] in (tmp_path / "o.html").read_text()


def test_the_plot_has_each_conditions_mean_and_interval(tmp_path):
    rows = pipeline.score(pipeline.load_model(MODEL), ITEMS, text_column=REGIONS, unit="region")
    means = pipeline.plot_regions(rows, tmp_path / "p.svg", condition_column="condition")
    expected = rows.groupby(["condition", "region"], sort=False)["surprisal"].mean()
    assert means["region"].tolist() == REGIONS * 2
    np.testing.assert_allclose(means["surprisal"], expected)
    assert (means["items"] == 4).all()
    first = means.query("region == 'context'")
    assert ((first["low"] < first["surprisal"]) & (first["surprisal"] < first["high"])).all()
    drawn = (tmp_path / "p.svg").read_text()
    assert "$a$ &lt;b&gt;" in drawn
    assert "_other" in drawn


def test_the_plot_has_paired_differences_for_both_models(tmp_path):
    items = ITEMS.assign(Item=np.repeat(list("abcd"), 2)).iloc[[0, 1, 3, 2, 4, 5, 6]]
    models = [pipeline.load_model(each) for each in (MODEL, released_model("rnn_small"))]
    rows = pipeline.score(models[0], items, text_column=REGIONS, unit="region", against=models[1])
    table = pipeline.plot_regions(rows, tmp_path / "p.svg", condition_column="condition")
    for model, column in zip(models, ("surprisal", "against_surprisal"), strict=True):
        bits = rows.query("region == 'critical'").pivot(index="Item", columns="condition")[column]
        gaps = (bits["_other"] - bits["$a$ <b>"]).dropna()
        own = table[table["model"] == model.about["model"]].set_index(["condition", "region"])
        found = own.loc["_other", "critical"]
        assert (found["pairs"], found["difference"]) == (3, pytest.approx(gaps.mean()))
        ends = found[["difference_low", "difference_high"]].tolist()
        assert ends == pytest.approx([gaps.min(), gaps.max()])  # as three items resample
    assert "Paired difference" in (tmp_path / "p.svg").read_text()

    rows = rows.rename(columns={"Item": "frame"})
    again = partial(pipeline.plot_regions, rows, tmp_path / "p.svg", condition_column="condition")
    assert "difference" not in again()
    pd.testing.assert_frame_equal(again(pair_column="frame"), table)
    with pytest.raises(pipeline.UserError, match="No value of 'document'"):
        again(pair_column="document")


def test_a_plot_that_cannot_be_drawn_names_the_cause(tmp_path):
    ITEMS.to_csv(tmp_path / "i.csv", index=False)
    command = "score", MODEL, "i.csv", "--text-column", "context", "--plot"
    for more, told in (
        (["p.png"], "needs --unit region"),
        (["p.gif", "--unit", "region"], ".png or .pdf"),
        (["p.png", "--unit", "region", "--condition-column", "group"], "no column 'group'"),
    ):
        assert told in cli(tmp_path, *command, *more, fails=True).stderr
    cli(tmp_path, *command, "p.png", "--unit", "region")
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
