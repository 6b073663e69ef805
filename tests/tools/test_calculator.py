from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fagent import ToolError
from fagent.tools import calculator

RIGHT = {
    "0.1 + 0.2": "0.3",
    "2^10": "1024",
    "floor(log(1000, 10))": "3",
    "ceil(sqrt(2)^2)": "2",
    "2^3^2": "512",
    "2 * 3^2 + 1": "19",
    "-2^2": "-4",
    "2**-2": "0.25",
    "１２３×４５６": "56088",
    "（１＋２）＊３＝？": "9",
    "7 ÷ 2": "3.5",
    "5 − 8": "-3",
    "3 x 4": "12",
    "10x10": "100",
    "0x10": "16",
    "1/3": "0.333333333333333",
    "1/3 * 3": "1",
    "1.1 * 1.1": "1.21",
    "0.3 - 0.1 - 0.2": "0",
    "2^100": "1267650600228229401496703205376",
    "12345678901234567890.12 + 0.01": "12345678901234567890.13",
    "10^20 / 3": "33333333333333333333.33",
    "1e3 + 1E-3": "1000.001",
    "1e-05 * 2": "0.00002",
    "1e-30 / 4": "2.5e-31",
    "1,234,567.5 + 1": "1234568.5",
    "$1,000 * 1.05": "1050",
    "sqrt(1,000,000)": "1000",
    "max(100,200)": "200",
    "sum([1, 2, 3])": "6",
    "08 + 009": "17",
    "1.005 + 100": "101.005",
    "2²": "4",
    "10⁻²": "0.01",
    "1½ * 2": "3",
    "15% of 2480": "372",
    "200 * 15%": "30",
    "200 * (1 + 10%)": "220",
    "5% + 10%": "0.15",
    "10 % 3": "1",
    "10%3": "1",
    "10 mod 3": "1",
    "7 // 2": "3",
    "1 << 10": "1024",
    "2(3 + 4)": "14",
    "(1 + 1)(2 + 2)": "8",
    "2π": "6.28318530717959",
    "5!": "120",
    "√16 + √(9)": "7",
    "sqrt(2)^2": "2",
    "math.sqrt(144)": "12",
    "(-8)^(1/3)": "-2",
    "sin(pi)": "0",
    "sin(30°)": "0.5",
    "log10(1000) + log2(8) + ln(e)": "7",
    "log(8, 2)": "3",
    "round(2.675, 2)": "2.68",
    "round(-2.5)": "-3",
    "comb(52, 5)": "2598960",
    "1000 * (1 + 0.05/365)^(365*30)": "4481.22868852452",
    " 1 +\n 2\r\n": "3",
    "+".join(["1"] * 300): "300",
}


@pytest.mark.parametrize("expression", RIGHT, ids=lambda text: text[:30])
def test_what_people_and_models_type_is_right(expression):
    assert calculator(expression) == RIGHT[expression]


@pytest.mark.parametrize(
    ("expression", "why"),
    [
        ("9**9**9", "too large"),
        ("1e999999999", "too large"),
        ("10^3000 * 10^3000", "too large"),
        ("exp(1000)", "too large"),
        ("1 << 10**9", "too large"),
        ("factorial(10^9)", "too large"),
        ("comb(10^3000, 3000)", "too large"),
        ("round(1, 10^9)", "too large"),
        ("0.5^(10^9)", "near zero"),
        ("'a' * 10**9", "numbers and operators"),
        ("(" * 2000 + "1" + ")" * 2000, "nested|numbers and operators"),
        ("-" * 4000 + "1", "nested"),
        ("1+" * 10**6 + "1", "over 5,000"),
        ("1 / 0", "by zero"),
        ("tan(pi/2)", "by zero"),
        ("sqrt(-1)", "no real value|nonnegative"),
        ("(-1)^0.5", "no real value"),
        ("2026-03-01 - 2025-12-24", "dates"),
        ("2.5!", "whole numbers"),
        ("200 + 10%", "percentage"),
        ("max(1,000, 2,000)", "comma"),
        ("1,5 + 2,5", "numbers and operators"),
        ("2 # 3", "numbers and operators"),
        ("1; 2", "numbers and operators"),
        ("(1).real", "numbers and operators"),
        ("sqrt", "numbers and operators"),
        ("", "numbers and operators"),
        ("price * 2", "only names"),
        ("open(1)", "only names"),
        ("sqrt(1, 2)", "wrong arguments"),
    ],
    ids=lambda text: text[:30],
)
def test_a_refusal_says_why(expression, why):
    with pytest.raises(ToolError, match=why):
        calculator(expression)


@given(st.lists(st.decimals(-(10**9), 10**9, places=4), min_size=3, max_size=3))
def test_decimal_arithmetic_is_exact(numbers):
    a, b, c = map(Fraction, numbers)
    assert Fraction(calculator("{:f} * {:f} - {:f}".format(*numbers))) == a * b - c


PARTS = [*"0129.,e+-*/^%()!²½√°x <\0\ud800'j_", "<<", "pi", "sqrt", "round(", "max(", "comb(", "99"]


@given(st.lists(st.sampled_from(PARTS), max_size=12).map("".join))
def test_any_text_gives_a_number_or_a_refusal(expression):
    try:
        shown = calculator(expression)
    except ToolError as error:
        assert str(error).startswith("Cannot work out")
    else:
        assert Fraction(shown) == Fraction(calculator(shown))
