"""A graph of ONNX operators, built one call at a time. Only this file imports onnx."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

_OPSETS = {"": 21, "ai.onnx.ml": 5}
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")


class Graph:
    """A value is known by its name. Those of inner values never clash with the `reserved` ones."""

    def __init__(self, reserved: Sequence[str]) -> None:
        try:
            import onnx
        except ImportError as error:
            raise ImportError(
                'export_onnx needs onnx. In the cartcore folder, run: pip install ".[onnx]"'
            ) from error
        self._onnx = onnx
        taken = set(reserved)
        self._free_names = (name for at in count() if (name := f"v{at}") not in taken)
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def input(self, name: str, dtype: Any, width: int, description: str) -> str:
        self._inputs.append(self._describe(name, dtype, [width], description))
        return name

    def ignored_input(self, name: str, dtype: Any) -> None:
        """A constant of the same name is an input's default, and so makes it optional."""
        self.input(name, dtype, 1, "Optional: the model does not read it.")
        self._constants.append(self._onnx.numpy_helper.from_array(np.empty((0, 1), dtype), name))

    def output(self, name: str, value: str, like: np.ndarray) -> None:
        """`like` has the type of the value, and its shape but for the number of rows."""
        self._nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._describe(name, like.dtype, like.shape[1:]))

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """The result of an operator. An operand that is not a name becomes a constant."""
        names = [x if isinstance(x, str) else self._constant(np.asarray(x)) for x in operands]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = self._onnx.numpy_helper.from_array(value)
        result = next(self._free_names)
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        # Older releases of onnxruntime name a fused node after its parts, and refuse equal names.
        self._nodes.append(
            self._onnx.helper.make_node(
                operator, names, [result], result, domain=domain, **attributes
            )
        )
        return result

    def cast(self, value: str, dtype: Any) -> str:
        return self.apply("Cast", value, to=self._element_type(dtype))

    def model(self) -> Any:
        helper = self._onnx.helper
        graph = helper.make_graph(self._nodes, "tree", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        oldest = helper.find_min_ir_version_for(opsets)  # a runtime refuses any newer than its own
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=oldest, producer_name="cartcore"
        )

    def _constant(self, array: np.ndarray) -> str:
        name = next(self._free_names)
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def _describe(self, name: str, dtype: Any, shape: Sequence[int], description: str = "") -> Any:
        return self._onnx.helper.make_tensor_value_info(
            name, self._element_type(dtype), ["rows", *shape], description
        )

    def _element_type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
