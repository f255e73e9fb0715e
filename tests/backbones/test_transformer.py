"""The small Transformer: how far it sees, and what it knows of the order of tokens."""

import pytest
import torch

from pipeline.base.errors import UserError
from tests.helpers import VOCABULARY_SIZE, small_model

NAME, SPAN, LAYERS = "rnn_small-transformer-words", 7, 2


@torch.no_grad()
def test_a_state_sees_its_span_at_any_place_and_the_past_does_not_grow():
    backbone = small_model(NAME).backbone
    reach = LAYERS * (SPAN - 1) + 1
    tokens = torch.randint(VOCABULARY_SIZE, (1, 500))
    empty = backbone.empty_past(1)
    states, past = backbone(tokens, empty)
    assert [part.shape for part in past] == [part.shape for part in empty]
    within, too_few = (backbone(tokens[:, -size:], empty)[0][0, -1] for size in (reach, SPAN))
    torch.testing.assert_close(states[0, -1], within)
    assert not torch.allclose(states[0, -1], too_few)


@torch.no_grad()
def test_one_layer_tells_the_order_of_earlier_tokens():
    backbone = small_model(NAME, {"runs.rnn_small.layers": 1}).backbone
    states, _ = backbone(torch.tensor([[4, 5, 6], [5, 4, 6]]), backbone.empty_past(2))
    assert not torch.allclose(states[0, -1], states[1, -1])


def test_a_size_that_the_heads_do_not_divide_is_refused():
    with pytest.raises(UserError, match="multiple of 4"):
        small_model(NAME, {"model.hidden": 6})
