"""How documents are ordered and laid out in batches."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.inference.gold import schedule
from pipeline.training.loop import shuffled_order

sizes = st.lists(st.integers(1, 60), min_size=1, max_size=30)


@given(sizes=sizes, lanes=st.integers(1, 6), window=st.integers(1, 9))
def test_every_token_is_read_once_in_order_and_in_one_lane(sizes, lanes, window):
    read, lane_of = [0] * len(sizes), {}
    for pieces in schedule(sizes, lanes, window):
        for lane, index, start, stop in pieces:
            assert start == read[index] < stop <= start + window
            assert lane_of.setdefault(index, lane) == lane
            read[index] = stop
        assert len(pieces) == lanes or len(lane_of) == len(sizes)  # no lane idles while work waits
    assert read == sizes


def test_a_shuffled_epoch_keeps_all_lanes_busy_to_its_end():
    sizes = np.random.default_rng(0).integers(100, 2000, 160).tolist()
    orders = [shuffled_order(sizes, 8, 64, np.random.default_rng(seed)) for seed in (1, 2)]
    assert orders[0] != orders[1]
    for order in orders:
        assert sorted(order) == list(range(160))
        steps = schedule([sizes[index] for index in order], 8, 64)
        assert sum(len(pieces) < 8 for pieces in steps) <= 2
