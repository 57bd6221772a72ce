"""The arithmetic of `rateParam` lines. It is parsed into a tree, and never run as code."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Floats, Indices
from ...errors import StatsError

#: A number, a parameter's name, or an operation followed by its operands.
Formula = float | str | Sequence[Any]

MAX_CHARACTERS = 1000
#: With the formulae that it uses written out, since each can double the size.
MAX_TERMS = 500
MAX_DEPTH = 60

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_ALLOWED = "numbers, @0, @1, …, + - * / ^, parentheses, sqrt, exp, log and pow"
#: Stands in for a zero under a root, whose slope would be infinite.
_ALMOST_ZERO = 1e-30


def _is_whole(node: ast.expr) -> bool:
    """Whether C++ would compute it in integers."""
    if isinstance(node, ast.BinOp):
        return not isinstance(node.op, ast.Pow) and _is_whole(node.left) and _is_whole(node.right)
    if isinstance(node, ast.UnaryOp):
        return _is_whole(node.operand)
    return isinstance(node, ast.Constant) and isinstance(node.value, int)


def _tree(node: ast.expr, arguments: Mapping[str, Formula], depth: int = 0) -> Formula:
    if depth > MAX_DEPTH:
        raise StatsError(f"the formula is nested deeper than the limit of {MAX_DEPTH} levels")

    def below(*nodes: ast.expr) -> list[Formula]:
        return [_tree(each, arguments, depth + 1) for each in nodes]

    match node:
        case ast.Constant(value=int(value) | float(value)) if abs(value) < 1e300:
            return float(value)
        case ast.Name(id=name):
            if name not in arguments:
                shown = re.sub(r"^_(?=\d)", "@", name)
                raise StatsError(f"the formula uses {shown}, which is not among its parameters")
            return arguments[name]
        case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign, operand=operand):
            factor, (own,) = -1.0 if isinstance(sign, ast.USub) else 1.0, below(operand)
            return factor * own if isinstance(own, float) else ["*", factor, own]
        case ast.BinOp(op=ast.Div()) if _is_whole(node):
            raise StatsError(
                "the formula divides whole numbers, which ROOT may round; write 1.0/2 for 1/2"
            )
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
            return [_OPERATORS[type(operator)], *below(left, right)]
        case ast.Call(func=ast.Name(id=name), args=operands, keywords=[]):
            match name.lower(), below(*operands):
                case "exp" | "log" as function, [argument]:
                    return [function, argument]
                case "sqrt", [base]:
                    return ["^", base, 0.5]
                case "pow" | "power", [base, exponent]:
                    return ["^", base, exponent]
    raise StatsError(f"a formula may hold only {_ALLOWED}")


def _depths(formula: Formula, depth: int = 0) -> Iterator[int]:
    yield depth
    if not isinstance(formula, str | float):
        for operand in formula[1:]:
            yield from _depths(operand, depth + 1)


def parse_formula(text: str, arguments: Sequence[tuple[str, Formula]]) -> Formula:
    """Return the tree of a formula, where `@0` or the first argument's name stands for that one."""
    if len(text) > MAX_CHARACTERS:
        raise StatsError(f"the formula is longer than the limit of {MAX_CHARACTERS} characters")
    plain = text.replace("TMath::", "").replace("^", "**").replace("@", "_")
    try:
        if not re.fullmatch(r"[\w.+\-*/(),]+", plain, re.ASCII):
            raise SyntaxError
        syntax = ast.parse(plain, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise StatsError(f"cannot read the formula; it may hold only {_ALLOWED}") from error
    numbered = {f"_{number}": own for number, (_, own) in enumerate(arguments)}
    formula = _tree(syntax, dict(arguments) | numbered)
    for count, depth in enumerate(_depths(formula)):
        if count >= MAX_TERMS or depth > MAX_DEPTH:
            raise StatsError(
                f"with the formulae that it uses, this one passes the limit of {MAX_TERMS} terms "
                f"or {MAX_DEPTH} levels"
            )
    return formula


@dataclass(frozen=True)
class Jet:
    """The values of one formula for many sets of arguments, with two derivatives."""

    #: (sets), (arguments, sets) and (arguments, arguments, sets).
    value: Floats
    slope: Floats
    curvature: Floats

    def plus(self, other: Jet, sign: float) -> Jet:
        return Jet(
            self.value + sign * other.value,
            self.slope + sign * other.slope,
            self.curvature + sign * other.curvature,
        )

    def times(self, other: Jet) -> Jet:
        mixed = self.slope[:, None] * other.slope
        curvature = self.curvature * other.value + other.curvature * self.value
        slope = self.slope * other.value + other.slope * self.value
        return Jet(self.value * other.value, slope, curvature + mixed + mixed.swapaxes(0, 1))

    def _through(self, value: Floats, slope: Floats, curvature: Floats) -> Jet:
        """Return the chain rule, for a function with these derivatives."""
        squared = self.slope[:, None] * self.slope
        return Jet(value, slope * self.slope, slope * self.curvature + curvature * squared)

    def power(self, n: float) -> Jet:
        x = np.where(self.value == 0, _ALMOST_ZERO, self.value) if n >= 0 else self.value
        return self._through(x**n, n * x ** (n - 1), n * (n - 1) * x ** (n - 2))

    def exp(self) -> Jet:
        return self._through(*[np.exp(self.value)] * 3)

    def log(self) -> Jet:
        return self._through(np.log(self.value), 1 / self.value, -1 / self.value**2)


def _evaluate(pattern: Any, arguments: Floats) -> Jet:
    """In a pattern, a name is the number of a row of `arguments`."""
    if not isinstance(pattern, tuple):
        slope, curvature = np.zeros_like(arguments), np.zeros((len(arguments), *arguments.shape))
        if isinstance(pattern, float):
            return Jet(np.full(arguments.shape[1], pattern), slope, curvature)
        slope[int(pattern)] = 1
        return Jet(arguments[int(pattern)], slope, curvature)
    operation, first, *rest = pattern
    left = _evaluate(first, arguments)
    if not rest:
        return left.exp() if operation == "exp" else left.log()
    if operation == "^" and isinstance(rest[0], float):
        return left.power(rest[0])
    right = _evaluate(rest[0], arguments)
    if operation == "^":
        return left.log().times(right).exp()
    if operation in "+-":
        return left.plus(right, 1 if operation == "+" else -1)
    return left.times(right if operation == "*" else right.power(-1))


def _pattern(formula: Formula, names: dict[str, int]) -> Any:
    """The formula with its names numbered in the order of their first use, as kept in `names`."""
    if isinstance(formula, str):
        return str(names.setdefault(formula, len(names)))
    if isinstance(formula, float):
        return formula
    return formula[0], *(_pattern(operand, names) for operand in formula[1:])


def product(factors: Sequence[Formula]) -> Formula:
    """Return the formula that multiplies these."""
    if len(factors) < 2:
        return factors[0] if factors else 1.0
    half = len(factors) // 2
    return ["*", product(factors[:half]), product(factors[half:])]


class Formulae:
    """Many formulae, of which those that differ only in their parameters are evaluated together."""

    def __init__(self, formulae: Sequence[Formula], places: Mapping[str, int]) -> None:
        groups = defaultdict(list)
        for number, formula in enumerate(formulae):
            names: dict[str, int] = {}
            pattern = _pattern(formula, names)
            groups[pattern].append([number, *(places[name] for name in names)])
        self._groups = [(pattern, np.array(rows).T) for pattern, rows in groups.items()]

    def __call__(self, parameters: Floats) -> list[tuple[Indices, Indices, Jet]]:
        """Return each group's formulae, their (arguments, formulae) parameters and the results."""
        with np.errstate(all="ignore"):
            return [
                (table[0], table[1:], _evaluate(pattern, parameters[table[1:]]))
                for pattern, table in self._groups
            ]
