from types import SimpleNamespace

import numpy as np
import pandas as pd

from pipeline.measures.frame import DIFFERENCE
from pipeline.report.figures.style import looks_of
from pipeline.report.studies.tasks import task


def task_table(*rows):
    table = pd.DataFrame(rows, columns=["condition", "title", "label", "value", "baseline_value"])
    ends = {"low": 0.9 * table["value"], "high": 1.1 * table["value"]}
    return table.assign(**ends, **dict.fromkeys(DIFFERENCE, np.nan))


def test_a_task_leads_with_its_first_measure_and_draws_each_on_its_own_axis():
    table, figure, _ = task(
        "cloze",
        task_table(
            ("books", "Plain", "score", 0.25, 0.125),
            ("books", "Plain", "perplexity", 20000, 500),
            ("books", "Pointer", "score", 0.5, 0.125),
            ("books", "Pointer", "perplexity", 30, 500),
        ),
    )
    assert [row[3].text for row in table.rows] == ["0.250", "0.500", "20000.0", "30.0"]
    assert table.finding == (
        "The task cloze: score runs from 0.250 (Plain) to 0.500 (Pointer), "
        "with a baseline of 0.125."
    )
    assert [(axis.get_title(), axis.get_xscale()) for axis in figure.axes] == [
        ("score", "linear"),
        ("perplexity", "log"),
    ]
    assert figure.axes[0].get_xlim()[1] < 1


def test_long_names_of_measures_stay_apart_and_inside_the_chart():
    labels = ["agreement with people on who is mentioned after because, " + end for end in "ab"]
    _, figure, _ = task("cloze", task_table(*(("books", "Plain", x, 0.5, 0.1) for x in labels)))
    figure.draw_without_rendering()
    left, right = (axis.title.get_window_extent() for axis in figure.axes)
    assert 0 < left.x0 < left.x1 < right.x0 < right.x1 < figure.bbox.width


def test_each_condition_stands_beside_its_own_baseline():
    rows = ("a", "Plain", "score", 0.5, 0.25), ("b", "Plain", "score", 0.125, 0.1)
    table, _, _ = task("cloze", task_table(*rows))
    assert "in b: score is 0.125 (Plain), with a baseline of 0.100." in table.finding


def test_a_run_that_only_one_condition_has_takes_no_other_runs_look():
    names = "long", "long_entity", "short", "long"
    looks = looks_of(SimpleNamespace(name=name, kind="pointer", paper_model=None) for name in names)
    assert len({tuple(look.values()) for look in looks.values()}) == len(looks) == 3
