"""The calculator: exact fractions where it can, and 15 significant digits where it cannot.

A model reads the tool's own docstring, so the example stands here.

>>> calculator("0.1 + 0.2")
'0.3'
"""

import ast
import math
import operator
import re
import unicodedata
from collections.abc import Callable
from decimal import Context, Decimal, Inexact
from fractions import Fraction
from functools import partial
from typing import Any

from simpleeval import FunctionNotDefined, InvalidExpression, NameNotDefined, SimpleEval

from fagent.core.errors import ToolError
from fagent.core.text import clip
from fagent.tools.kinds import tool

MAX_LENGTH = 5_000
MAX_DIGITS = 4_000
_TOO_LARGE = 10**MAX_DIGITS


@tool(read_only=True, idempotent=True)
def calculator(expression: str) -> str:
    """Work out an arithmetic expression, with + - * / ^ and functions such as sqrt."""
    if len(expression) > MAX_LENGTH:
        raise ToolError(f"The expression is over {MAX_LENGTH:,} characters. Do it in parts.")
    try:
        source = _as_python(expression)
        return _shown(_evaluator.eval(source, _parsed(source)))
    except ZeroDivisionError:
        why = "it divides by zero"
    except OverflowError:
        why = f"a number is too large (the limit is {MAX_DIGITS:,} digits, or 1e308 if inexact)"
    except (RecursionError, MemoryError):
        why = "it is nested too deeply or has too many terms; do it in parts"
    except (NameNotDefined, FunctionNotDefined):
        why = f"the only names are {', '.join([*_CONSTANTS, *_FUNCTIONS])}"
    except (SyntaxError, UnicodeError, InvalidExpression):
        why = "write numbers and operators alone, as in (2 + 3.5) * 4 ^ 2"
    except TypeError:
        why = "a function has the wrong arguments"
    except ValueError as error:
        why = str(error).replace("math domain error", "it has no real value")
    raise ToolError(f"Cannot work out {clip(expression)!r}: {why}.")


# From what people type to Python's syntax

_NUMBER = r"(?<![\w.])(?>(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
_SIGNS = str.maketrans("×✕·⋅∗÷∕⁄−–[]", "*****///--()", "$€£¥")
_SPELLINGS = (
    (r"[=? ]+$|^=|\bmath\.", ""),  # 1 + 1 = ?
    (r"\^", "**"),
    (r"π", "pi"),
    (r"(?<![\w.])0+(?=\d)", ""),  # 007
    (r"(?<=[\d)])(?<!\b0) ?x ?(?=[-\d(.])|(?<=0) x ", "*"),  # 2 x 3, but not 0x1f
    (r"\bmod\b", "% "),
    (rf"√ ?({_NUMBER})", r"√(\1)"),
    (r"√", "sqrt"),
    (rf"({_NUMBER}) ?% ?of\b", r"\1%*"),  # 15% of 80
    (rf"({_NUMBER})(?: ?%(?= ?(?:$|[*/),]|[-+] ))|%(?=[-+]))", r"(\1/100)"),  # 15%, but not 15 % 4
    (rf"({_NUMBER})°", r"radians(\1)"),
    (rf"({_NUMBER})!(?![=!])", r"factorial(\1)"),
    (rf"({_NUMBER}|\)) ?(?=\(|(?:pi|sqrt)\b)", r"\1*"),  # 2(3 + 4) and 2pi
)


def _as_python(expression: str) -> str:
    # NFKC alone would read 2² as 22, and 1½ as 11/2.
    text = re.sub("[⁺⁻⁰¹²³⁴-⁹]+", r"^(\g<0>)", expression)
    text = re.sub(r"(?<!\d)(\d*) ?([¼-¾⅐-⅞])", r"(\1+\2)", text)
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    text = re.sub(r"(?<=\w)\( ?\[([^][]*)] ?\)", r"(\1)", text)  # sum([1, 2])
    text = _without_thousands(text.translate(_SIGNS))
    if re.search(r"(?:[\d.]\d|[02-9)]) ?[-+] ?[\d.]+%(?! ?(?:[\d(*/]|of))", text):
        raise ValueError("say what the percentage is of, as in 200 * (1 + 10%)")
    if re.search(r"\b\d{4}-(?:0\d-\d\d|1[0-2]-[0-3]\d)\b", text):
        raise ValueError("it cannot count with dates; if this is a subtraction, add spaces")
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    if "#" in text:  # Python would drop the rest as a comment
        raise SyntaxError
    return text.strip()


def _without_thousands(text: str) -> str:
    grouped = r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)"
    if not re.search(r"\b(?:min|max|sum|round|log|pow|gcd|lcm|comb|perm) ?\(", text):
        return re.sub(grouped, lambda number: number[0].replace(",", ""), text)
    if re.search(grouped, text) and re.search(r", |,0\d", text):
        raise ValueError("a comma parts arguments here, so write 1000 and not 1,000")
    return text


def _parsed(source: str) -> ast.expr:
    """The syntax tree, with each number read exactly from its digits."""
    tree = ast.parse(source, mode="eval").body
    encoded = source.encode()  # a node's columns count bytes
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            number: Any = node.value
            if type(number) is float:
                written = encoded[node.col_offset : node.end_col_offset].decode()
                if abs(int(written.partition("e")[2] or 0)) > MAX_DIGITS:
                    raise OverflowError
                number = Decimal(written)
            elif type(number) is not int:
                raise SyntaxError
            node.value = _checked(Fraction, number)
    return tree


# Arithmetic, within bounds


def _checked(function: Callable[..., Any], *numbers: Any) -> Any:
    """Apply a function, and refuse a value that is not real or is too large."""
    value = function(*numbers)
    if isinstance(value, complex):
        raise ValueError("it has no real value")
    if isinstance(value, float):
        if not math.isfinite(value):
            raise OverflowError
        return value
    exact = Fraction(value)
    if max(abs(exact.numerator), exact.denominator) >= _TOO_LARGE:
        raise OverflowError
    return exact


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, Fraction) and isinstance(exponent, Fraction):
        digits = math.log10(max(abs(base.numerator), base.denominator))
        if exponent.denominator == 1 and (not digits or abs(exponent) < MAX_DIGITS / digits):
            return base**exponent
        if base < 0 and exponent.denominator % 2:  # an odd root of a negative number is real
            return _power(-base, exponent) * (-1 if exponent.numerator % 2 else 1)
    value = float(base) ** float(exponent)
    if isinstance(base, Fraction) and base > 0:  # a large exponent magnifies a float's rounding
        wide = Context(prec=50, traps=[])
        value = float(wide.power(wide.divide(*base.as_integer_ratio()), Decimal(float(exponent))))
    if base and not value:
        raise ValueError("the result is too near zero to show")
    return value


def _settled(function: Callable[..., Any], *numbers: Any) -> Any:
    """Apply a function that jumps, to inexact numbers as they would be shown: 2.999… is 3."""
    value = function(*(Fraction(f"{n:.15g}") if isinstance(n, float) else n for n in numbers))
    return float(value) if any(isinstance(n, float) for n in numbers) else value


def _whole(function: Callable[..., int], *numbers: Any, most: float = math.inf) -> int:
    """Apply a function of whole numbers. The last may be at most `most`, which bounds the work."""
    if any(number != int(number) for number in numbers):
        raise ValueError(f"{function.__name__} takes whole numbers")
    if abs(numbers[-1] if numbers else 0) > most:
        raise OverflowError
    return function(*map(int, numbers))


def _choices(function: Callable[[int, int], int], among: Any, chosen: Any) -> int:
    return _whole(function, among, chosen, most=4 * MAX_DIGITS / math.log10(max(int(among), 10)))


def _round(number: Any, places: Any = 0) -> Fraction:
    """Halves round away from zero, as on paper."""
    scale = Fraction(10) ** _whole(round, places, most=MAX_DIGITS)
    size = math.floor(abs(Fraction(number)) * scale + Fraction(1, 2)) / scale
    return size if number >= 0 else -size


def _wave(function: Callable[[float], float], angle: Any) -> float:
    """sin(pi) is 0, though pi is inexact."""
    value = function(angle)
    return 0.0 if abs(value) < 1e-15 * min(abs(angle), 100) else value


_PLAIN = "sqrt cbrt exp log log2 log10 asin acos atan degrees radians"
_CONSTANTS = {"pi": math.pi, "e": math.e}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _PLAIN.split()},
    "ln": math.log,
    "sin": partial(_wave, math.sin),
    "cos": partial(_wave, math.cos),
    "tan": lambda angle: _wave(math.sin, angle) / _wave(math.cos, angle),
    "abs": abs,
    "min": lambda *numbers: min(numbers),
    "max": lambda *numbers: max(numbers),
    "sum": lambda *numbers: sum(numbers),
    "pow": _power,
    "floor": partial(_settled, math.floor),
    "ceil": partial(_settled, math.ceil),
    "round": partial(_settled, _round),
    "gcd": partial(_whole, math.gcd),
    "lcm": lambda a, b: _whole(math.lcm, a, b),
    "factorial": partial(_whole, math.factorial, most=MAX_DIGITS),
    "comb": partial(_choices, math.comb),
    "perm": partial(_choices, math.perm),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: partial(_settled, operator.floordiv),
    ast.Mod: partial(_settled, operator.mod),
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.LShift: partial(_whole, operator.lshift, most=4 * MAX_DIGITS),
    ast.RShift: partial(_whole, operator.rshift, most=4 * MAX_DIGITS),
}
_evaluator = SimpleEval(
    operators={kind: partial(_checked, function) for kind, function in _OPERATORS.items()},
    functions={name: partial(_checked, function) for name, function in _FUNCTIONS.items()},
    names=_CONSTANTS,
)
_evaluator.nodes = {
    kind: _evaluator.nodes[kind]
    for kind in (ast.Constant, ast.Name, ast.UnaryOp, ast.BinOp, ast.Call)
}


def _shown(number: Any) -> str:
    if isinstance(number, float):
        return f"{number + 0:.15g}"
    if not isinstance(number, Fraction):  # the bare name of a function
        raise SyntaxError
    if number.denominator == 1:
        return str(number.numerator)
    exactly = Context(prec=50)
    value = exactly.divide(number.numerator, number.denominator)
    if exactly.flags[Inexact]:
        value = value.normalize(Context(prec=max(15, value.adjusted() + 3)))
    return f"{value:f}" if -20 < value.adjusted() < 48 else f"{value.normalize(Context(15)):e}"
