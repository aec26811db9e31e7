"""Keys and members that are equal and yet differ, as the decimals 1.5 and 1.50 do."""

from datetime import datetime
from decimal import Decimal

import pytest

pytestmark = pytest.mark.parametrize("kernels", ["always"], indirect=True)

RATES = {Decimal("1.500"): "low", Decimal("10"): "high"} | {Decimal(i) / 8: "other" for i in range(100, 900)}
PRICES = [Decimal(text) for text in ("1.5", "1.50", "1E+1", "12.500", "7")]


@pytest.mark.parametrize(
    "make", [lambda d: d, lambda d: (d, "a"), lambda d: frozenset([d, -d])], ids=["alone", "tuple", "set"]
)
def test_captured_keys_may_be_decimals_of_several_exponents(kernels, make):
    table = {make(price): name for price, name in RATES.items()}
    kernels.check(lambda key: table.get(key), [make(price) for price in PRICES])


@pytest.mark.parametrize(
    ("ours", "theirs", "others"),
    [
        (Decimal("1.5"), Decimal("1.500"), [Decimal(2), Decimal("2.25")]),
        (frozenset([0.0]), frozenset([-0.0]), [frozenset([1.0]), frozenset([2.0])]),
        (
            datetime.fromisoformat("2020-01-01T12:00+01:00"),
            datetime.fromisoformat("2020-01-01T13:00+02:00"),
            [datetime.fromisoformat(f"2021-01-01T00:00+0{hour}:00") for hour in (3, 4)],
        ),
    ],
    ids=["decimals", "frozen sets", "times"],
)
def test_an_intersection_takes_the_member_that_cpython_takes(kernels, ours, theirs, others):
    captured = {theirs, *others[:1]}
    rows = [[ours], [ours, others[1]], [ours, *others]]
    kernels.check(lambda row: set(row) & captured, [], odd=rows)
    kernels.check(lambda row: dict.fromkeys(row).keys() & captured, [], odd=rows)
