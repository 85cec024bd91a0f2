import itertools

import pytest

from tlrr_jax import threads


def test_results_keep_their_order_and_only_a_few_are_made_ahead():
    taken = []
    endless = (taken.append(number) or number for number in itertools.count())
    first = list(itertools.islice(threads.map_in_order(str, endless), 20))
    assert first == [str(number) for number in range(20)]
    assert len(taken) < 30


def test_the_first_error_in_the_items_order_is_raised():
    with pytest.raises(ValueError, match="first"):
        list(threads.map_in_order(int, ["1", "first", "second"]))
