"""A number type for compiled loops that holds one value for each of `WIDTH` events.

Its arithmetic becomes SIMD instructions, as wide as the processor has them. Every lane takes the
same instructions, so a value does not depend on its place or its neighbours. A loop that the
compiler vectorises by itself promises neither.

numba does not notice a change of this file: delete the callers' `__pycache__` after one.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

#: More than a register holds, so that the processor has other work while it waits for a root.
WIDTH = 16

#: Only compiled code can hold one. It has +, −, * and /, also with plain numbers.
Lanes: TypeAlias = Any

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = _LanesType()
#: The functions below are called without their first argument, which numba supplies.
_instruction: Callable[[Callable[..., Any]], Callable[..., Lanes]] = intrinsic


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Return the arguments, with each plain number copied to all lanes."""

    def spread(value: Any, kind: Any) -> Any:
        number = context.cast(builder, value, kind, types.float64)
        first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    pairs = zip(values, signature.args, strict=True)
    return [value if kind == _LANES else spread(value, kind) for value, kind in pairs]


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    operands = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]

    @type_callable(operation)
    def typed(context: Any) -> Any:
        return lambda a, b: _LANES if (a, b) in operands else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = _vectors(context, builder, signature, values)
        return getattr(builder, instruction)(*vectors, flags=["contract"])

    for pair in operands:
        lower_builtin(operation, *pair)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@_instruction
def filled(typing: Any, number: Any) -> Any:
    """Return this number in every lane."""
    return _LANES(number), lambda *call: _vectors(*call)[0]


@_instruction
def sqrt(typing: Any, lanes: Any) -> Any:
    """Return each lane's square root."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.sqrt.v{WIDTH}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return _LANES(_LANES), emit


@_instruction
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes where a < b, and `otherwise` in the rest, NaN included."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, *choices = _vectors(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return _LANES(a, b, then, otherwise), emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    block = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(builder.bitcast(block.data, _VECTOR.as_pointer()), [values[1]])


_BLOCK = types.float64[:, ::1]


@_instruction
def load(typing: Any, block: Any, row: Any) -> Any:
    """Return a row of a (rows, WIDTH) array. No bounds are checked."""
    return _LANES(_BLOCK, types.intp), lambda *call: call[1].load(_address(*call), align=8)


@_instruction
def store(typing: Any, block: Any, row: Any, lanes: Any) -> Any:
    """Write a row of such an array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return types.none(_BLOCK, types.intp, _LANES), emit
