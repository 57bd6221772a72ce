"""A number type for compiled loops that holds `WIDTH` values, such as one for each event.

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

#: Only compiled code can hold one. It has +, −, * and /, also with plain numbers. Its precision
#: is that of the array that it was loaded from, or of the number that `filled` it.
Lanes: TypeAlias = Any


class _LanesType(types.Type):
    def __init__(self, number: Any) -> None:
        self.number = number
        super().__init__(name=f"Lanes({number})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        number = manager.lookup(numba_type.number).get_value_type()
        super().__init__(manager, numba_type, ir.VectorType(number, WIDTH))


def _common(*kinds: Any) -> Any:
    """Return the type of the lanes among these, if all the others are plain numbers."""
    lanes = [kind for kind in kinds if not isinstance(kind, types.Number)]
    return lanes[0] if len(set(lanes)) == 1 and isinstance(lanes[0], _LanesType) else None


#: The functions below are called without their first argument, which numba supplies.
_instruction: Callable[[Callable[..., Any]], Callable[..., Lanes]] = intrinsic


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Return the arguments, with each plain number copied to all lanes."""
    lanes = signature.return_type

    def spread(value: Any, kind: Any) -> Any:
        number = context.cast(builder, value, kind, lanes.number)
        empty = context.get_value_type(lanes)(ir.Undefined)
        first = builder.insert_element(empty, number, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    pairs = zip(values, signature.args, strict=True)
    return [value if kind == lanes else spread(value, kind) for value, kind in pairs]


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    operands = [(_LanesType, _LanesType), (_LanesType, types.Float), (types.Float, _LanesType)]

    @type_callable(operation)
    def typed(context: Any) -> Any:
        def result(a: Any, b: Any) -> Any:
            return _common(a, b) if (type(a), type(b)) in operands else None

        return result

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
    lanes = _LanesType(number if number == types.float32 else types.float64)
    return lanes(number), lambda *call: _vectors(*call)[0]


@_instruction
def sqrt(typing: Any, lanes: Any) -> Any:
    """Return each lane's square root."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, name = values[0].type, f"llvm.sqrt.v{WIDTH}f{lanes.number.bitwidth}"
        kind = ir.FunctionType(vector, [vector])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return lanes(lanes), emit


@_instruction
def total(typing: Any, lanes: Any) -> Any:
    """Return the sum of the lanes, which are added in pairs."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (sums,), index = values, ir.IntType(32)
        for step in range(WIDTH.bit_length() - 1):
            partners = ir.VectorType(index, WIDTH)([lane ^ 2**step for lane in range(WIDTH)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, index(0))

    return lanes.number(lanes), emit


@_instruction
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes where a < b, and `otherwise` in the rest, NaN included."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, *choices = _vectors(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return _common(a, b, then, otherwise)(a, b, then, otherwise), emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    block = context.make_array(signature.args[0])(context, builder, values[0])
    vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), WIDTH)
    return builder.gep(builder.bitcast(block.data, vector.as_pointer()), [values[1]])


@_instruction
def load(typing: Any, block: Any, row: Any) -> Any:
    """Return a row of a (rows, WIDTH) array. No bounds are checked."""
    signature = _LanesType(block.dtype)(block.dtype[:, ::1], types.intp)
    return signature, lambda *call: call[1].load(_address(*call), align=4)


@_instruction
def store(typing: Any, block: Any, row: Any, lanes: Any) -> Any:
    """Write a row of such an array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.none(lanes.number[:, ::1], types.intp, lanes), emit
