"""The positive control: where remembering entities pays, the models and the method show it."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import QUICK, ROOT, cli, prepare, write_params


@pytest.fixture(scope="module")
def perplexities(tmp_path_factory):
    folder = tmp_path_factory.mktemp("control")
    source = str(ROOT / "pipeline/sources/stories.yaml")
    changes = {"corpus.source": source, "train.epochs": 10}
    # The state before a name of one word holds nothing of it, so only the text's models can pass.
    changes |= {"runs.yanglm.stored_state": "after", "runs.setlm.stored_state": "after"}
    write_params(folder, QUICK | changes | {"evaluate.particles": 32, "evaluate.filter_seeds": [1]})
    prepare(folder)
    results = {}
    for run in ("rnn_small", "yanglm", "entitynlm", "setlm"):
        cli(folder, "train", run, 1)
        cli(folder, "evaluate", run, 1)
        rows = pd.read_parquet(folder / f"data/scores/{run}-1/tokens.parquet")
        results[run] = np.exp(rows[["nll_joint", "nll_marginal"]].mean())
    return results


@pytest.mark.parametrize("run", ["yanglm", "entitynlm", "setlm"])
@pytest.mark.parametrize("loss", ["nll_joint", "nll_marginal"])
def test_entity_models_beat_the_plain_lstm_on_the_stories(perplexities, run, loss):
    assert perplexities[run][loss] < 0.8 * perplexities["rnn_small"][loss]
