"""Runs with the same settings are one model."""

import pytest

from pipeline.training.configure import resolve_run, with_identical_runs_marked
from tests.helpers import params_with

SMALL, LARGE = {"kind": "rnn", "hidden": 8, "epochs": 2}, {"kind": "rnn", "hidden": 32, "epochs": 5}


@pytest.mark.parametrize(
    ("second", "hidden", "expected"),
    [
        (LARGE, None, [(None, 2), (None, 5)]),
        (LARGE, 16, [(None, 5), ("first", 5)]),
        (LARGE | {"dropout": 0.5}, 16, [(None, 2), (None, 5)]),
        (SMALL, None, [(None, 2), ("first", 2)]),
        (SMALL | {"epochs": 3}, 16, [(None, 2), (None, 3)]),  # the epochs are what they compare
    ],
)
def test_only_runs_that_come_to_the_same_settings_are_identical(second, hidden, expected):
    params = params_with({"runs": {"first": SMALL, "second": second}, "model.hidden": hidden})
    runs = with_identical_runs_marked([resolve_run(params, name) for name in params.runs], params)
    assert [(run.same_as, run.train.epochs) for run in runs] == expected
