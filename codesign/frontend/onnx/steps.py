"""The host's share of an ONNX model as plain data, which a program file can hold: single nodes, and what feeds them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from pydantic import BaseModel, ConfigDict, Field

from codesign.errors import CodesignError
from codesign.frontend.onnx import runtime
from codesign.frontend.onnx.values import numpy_type

Index = Annotated[int, Field(ge=0)]


class _Data(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Argument(_Data):
    """An input of the whole, or else an output of an earlier step, or else an empty tensor."""

    input: Index | None = None
    earlier: tuple[Index, Index] | None = None
    empty: tuple[Index, ...] = (0,)
    type: Index = 0  # ONNX's number for it


class Step(_Data):
    model: bytes  # of one node. Its inputs are declared once their shapes are known.
    place: str
    arguments: dict[str, Argument] = {}

    def run(self, feeds: Mapping[str, np.ndarray]) -> list[np.ndarray | None]:
        model = onnx.ModelProto.FromString(self.model)
        if any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in runtime.inner_tensors(model)):
            raise CodesignError(f"{self.place}: it keeps data in another file. Save the model with that data inside.")
        model.graph.input.extend(runtime.declared(name, value) for name, value in feeds.items())
        results = iter(runtime.run_model(model, feeds, self.place))
        return [next(results) if name else None for name in model.graph.node[0].output]


class Steps(_Data):
    steps: tuple[Step, ...]
    output: Index  # of the last step

    def __hash__(self) -> int:
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other  # so that two random operators are never merged

    def __call__(self, *arrays: np.ndarray) -> np.ndarray:
        done: list[list[np.ndarray | None]] = []

        def value(x: Argument) -> np.ndarray:
            if x.earlier:
                return np.asarray(done[x.earlier[0]][x.earlier[1]])
            return (np.zeros(0).reshape(x.empty) if x.input is None else arrays[x.input]).astype(numpy_type(x.type))

        for step in self.steps:
            done.append(step.run({name: value(x) for name, x in step.arguments.items()}))
        return np.asarray(done[-1][self.output])

    def saved(self) -> bytes:
        return self.model_dump_json().encode()


def run_saved(content: bytes, *arrays: np.ndarray) -> np.ndarray:
    try:
        return Steps.model_validate_json(content)(*arrays)
    except (ValueError, LookupError, StopIteration, DecodeError) as error:
        raise CodesignError("a host operator of this program file is not valid. Compile the model again.") from error
