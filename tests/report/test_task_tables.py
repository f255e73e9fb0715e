from types import SimpleNamespace

from pipeline.study.figures import of_task
from pipeline.study.task_tables import task_tables


def measure(name, value, baseline):
    parts = {"": value, "_low": 0.9 * value, "_high": 1.1 * value, "_baseline": baseline}
    return {name + part: number for part, number in parts.items()}


def test_a_task_leads_with_its_first_measure_and_draws_each_on_its_own_axis():
    runs = {name: SimpleNamespace(title=name.title()) for name in ("plain", "pointer")}
    found = {
        "plain": measure("score", 0.25, 0.125) | measure("perplexity", 20000, 500),
        "pointer": measure("score", 0.5, 0.125) | measure("perplexity", 30, 500),
    }
    (table,) = task_tables({"books": SimpleNamespace(runs=runs)}, {"books": {"cloze": found}})
    assert [row[3].text for row in table.rows] == ["0.250", "0.500", "20000.0", "30.0"]
    assert table.finding == (
        "The task cloze: score runs from 0.250 (Plain) to 0.500 (Pointer), "
        "with a baseline of 0.125."
    )
    axes = of_task(table).axes
    assert [(axis.get_xlabel(), axis.get_xscale()) for axis in axes] == [
        ("score", "linear"),
        ("perplexity", "log"),
    ]
    assert axes[0].get_xlim()[1] < 1


def test_each_condition_stands_beside_its_own_baseline():
    outcome = SimpleNamespace(runs={"plain": SimpleNamespace(title="Plain")})
    found = {"a": measure("score", 0.5, 0.25), "b": measure("score", 0.125, 0.1)}
    tasks = {name: {"cloze": {"plain": own}} for name, own in found.items()}
    (table,) = task_tables(dict.fromkeys(found, outcome), tasks)
    assert "in b: score is 0.125 (Plain), with a baseline of 0.100." in table.finding
