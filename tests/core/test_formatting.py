import pytest

from denn.core.formatting import format_estimate, format_list, format_number


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0, "0"),
        (-0.003612, "−0.00361"),
        (3.217e-8, "3.22e-8"),
        (6.7e-11, "6.7e-11"),
        (999.7, "1,000"),
        (1374.2, "1,374"),
        (43_325, "43,300"),
        (3_437_388, "3.44e6"),
        (3.45e10, "3.45e10"),
    ],
)
def test_a_number_has_three_significant_digits(value, expected):
    assert format_number(value) == expected


def test_an_estimate_keeps_its_trailing_zeros():
    assert format_estimate(0.9, [-0.01, 120]) == "0.900 (−0.0100 to 120)"


@pytest.mark.parametrize(
    ("items", "expected"),
    [("", ""), ("a", "a"), ("abc", "a, b and c"), ("abcde", "a, b, c and 2 more")],
)
def test_a_long_list_is_counted(items, expected):
    assert format_list(items, limit=3) == expected
