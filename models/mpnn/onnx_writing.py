"""Writes ONNX graphs as ordinary expressions, such as `(x @ weight + bias).op("Relu")`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partialmethod
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

#: That of 2022, so that the runtime of an older CMSSW reads the file.
OPSET = 17
_IR_VERSION = 8


@dataclass
class Graph:
    """Collects the operators, in the order in which they are called."""

    inputs: list[onnx.ValueInfoProto] = field(default_factory=list)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)

    def input(self, name: str, shape: Sequence[str | int]) -> Value:
        self.inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return Value(self, name, np.float32)

    def constant(self, values: Any, kind: type) -> Value:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, kind), name))
        return Value(self, name, kind)

    def model(
        self, output: Value, name: str, shape: Sequence[str], metadata: Mapping[str, str]
    ) -> onnx.ModelProto:
        """Return the model that gives this value under this name."""
        nodes = [*self.nodes, helper.make_node("Identity", [output.name], [name])]
        outputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        model = helper.make_model(
            helper.make_graph(nodes, "network", self.inputs, outputs, self.constants),
            producer_name="hh-analysis",
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
        )
        helper.set_model_props(model, dict(metadata))
        return model


@dataclass(frozen=True)
class Value:
    """A tensor of the graph. A plain number or array beside it takes its type."""

    graph: Graph
    name: str
    kind: type

    def op(self, operator: str, *others: Any, **attributes: Any) -> Value:
        """Apply an ONNX operator to this tensor and any others."""
        graph, name = self.graph, f"{operator}_{len(self.graph.nodes)}"
        given = (x if isinstance(x, Value) else graph.constant(x, self.kind) for x in others)
        inputs = [self.name, *(each.name for each in given)]
        graph.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return replace(self, name=name)

    __add__ = partialmethod(op, "Add")
    __sub__ = partialmethod(op, "Sub")
    __mul__ = partialmethod(op, "Mul")
    __truediv__ = partialmethod(op, "Div")
    __matmul__ = partialmethod(op, "MatMul")

    def _whole(self, numbers: Any) -> Value:
        return self.graph.constant(numbers, np.int64)

    def cast(self, kind: type) -> Value:
        return replace(
            self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(kind))), kind=kind
        )

    def where(self, holds: Value, otherwise: float) -> Value:
        chosen = holds.op("Where", self, self.graph.constant(otherwise, self.kind))
        return replace(chosen, kind=self.kind)

    def take(self, places: int | Sequence[int], axis: int = -1) -> Value:
        return self.op("Gather", self._whole(places), axis=axis)

    def expanded(self, *axes: int) -> Value:
        """Return it with new axes of length one at these places."""
        return self.op("Unsqueeze", self._whole(axes))

    def sum(self, axis: int, *, keep: bool = False) -> Value:
        return self.op("ReduceSum", self._whole([axis]), keepdims=int(keep))

    def padded(self, dimensions: int) -> Value:
        """Return it with a zero at the end of its last axis."""
        return self.op("Pad", self._whole([0] * (2 * dimensions - 1) + [1]))


def joined(values: Sequence[Value]) -> Value:
    """Concatenate tensors along their last axis."""
    return values[0].op("Concat", *values[1:], axis=-1)
