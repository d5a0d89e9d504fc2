"""How the stored figures are put into words."""

import pytest

from ctxfold._service import saving_in_short, total_of


@pytest.mark.parametrize(
    ("figures", "amount"),
    [
        ({"dollars_saved": 1.5}, "$1.50"),
        ({"dollars_saved": -1.5}, "-$1.50"),
        ({"dollars_saved": -0.001}, "$0.00"),
        ({"dollars_saved": 1.5, "saved_unpriced": 10}, "1,000 tokens"),
        ({"dollars_baseline": 0}, "1,000 tokens"),
    ],
)
def test_a_saving_is_in_dollars_only_if_all_of_it_has_a_price(figures, amount):
    record = {"requests": 1, "saved": 1000, "baseline": 4000, "dollars_baseline": 6, **figures}
    assert saving_in_short(total_of([record])) == amount
