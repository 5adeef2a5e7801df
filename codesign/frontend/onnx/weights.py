"""Stored tensors: inside the model, in files beside it, or missing. Large ones are read only when needed."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper

from codesign.errors import CodesignError
from codesign.frontend import limits
from codesign.frontend.onnx.values import Tensor, empty, from_array, numpy_type, tensor
from codesign.ir import builder as b

_FIELDS = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data", "string_data")
_SEEDS = "Timing needs no weights, and verify seeds them."


class Weights:
    def __init__(self, path: Path | None, place: str) -> None:
        self.path, self.place = path, place
        self.assumed: dict[str, np.ndarray] = {}  # missing shapes, as the importer worked them out
        self.written: set[Tensor] = set()  # the tensors that the file spells out, as against those computed

    def tensor(self, proto: onnx.TensorProto) -> Tensor:
        self.written.add(result := self._tensor(proto))
        return result

    def sparse(self, proto: onnx.SparseTensorProto) -> Tensor:
        shape, dtype = tuple(proto.dims), numpy_type(proto.values.data_type)
        check_shape(shape)
        indices, values = self.reader(proto.indices), self.reader(proto.values)
        if isinstance(indices, str) or isinstance(values, str):
            raise ValueError(f"the sparse tensor {proto.values.name!r} has no data")
        places, numbers = indices(), values()
        flat = np.ravel_multi_index(*((tuple(places.T), shape) if places.ndim == 2 else ((places,), math.prod(shape))))
        if flat.shape != numbers.shape:
            raise ValueError(f"the sparse tensor {proto.values.name!r} has not one index for each value")

        def dense() -> np.ndarray:
            array = np.zeros(shape, dtype)
            array.flat[flat] = numbers
            return array

        return tensor(b.lazy(dense, shape, b.kind_of(dtype)), dtype)

    def _tensor(self, proto: onnx.TensorProto) -> Tensor:
        shape, dtype = tuple(proto.dims), numpy_type(proto.data_type)
        if min(shape, default=1) < 1:
            return empty(shape, dtype)
        check_shape(shape)
        kind, read = b.kind_of(dtype), self.reader(proto)
        if isinstance(read, str):
            return tensor(b.missing(proto.name, shape, read, kind), dtype)
        # Wide integers are indices or shapes, never weights, and must be seen to be checked against 32 bits.
        if math.prod(shape) <= b.SMALL or (kind == "int" and dtype.itemsize >= 4):
            return from_array(read())
        return tensor(b.lazy(read, shape, kind), dtype)

    def reader(self, proto: onnx.TensorProto) -> Callable[[], np.ndarray] | str:
        """What reads the tensor's value; or, if it has none, the message that says so."""
        size, dtype = math.prod(proto.dims), numpy_type(proto.data_type)
        needed = -(-size * _bits(dtype) // 8)
        if proto.data_location == onnx.TensorProto.EXTERNAL:
            return self._external(proto, needed)
        held = len(proto.raw_data)
        counted = sum(len(getattr(proto, name)) for name in _FIELDS)
        if size and not held and not counted:
            return f"{self.place}: the model holds no values for {proto.name!r}. {_SEEDS}"
        if held != needed if held else counted not in (size, needed):
            raise ValueError(f"its data does not fit its shape, {list(proto.dims)}")
        return lambda: numpy_helper.to_array(proto)

    def _external(self, proto: onnx.TensorProto, needed: int) -> Callable[[], np.ndarray] | str:
        entries = {entry.key: entry.value for entry in proto.external_data}
        location, offset = entries.get("location", ""), int(entries.get("offset") or 0)
        if self.path is None:
            return f"{self.place}: {proto.name!r} is kept in the file {location!r}. Load the model by its path."
        file = self._confined(self.path, location, proto.name)
        if offset < 0 or int(entries.get("length") or needed) != needed:
            raise ValueError(f"its offset or length in {location!r} does not fit its shape, {list(proto.dims)}")
        if not os.path.isfile(file) or file.stat().st_size < offset + needed:
            fault = "is too short" if os.path.isfile(file) else "is missing"
            shown = self.path.parent / location
            return f"{self.place}: the file {shown}, which holds {proto.name!r}, {fault}. Restore it. {_SEEDS}"

        def read() -> np.ndarray:
            try:
                with file.open("rb") as stream:
                    stream.seek(offset)
                    inline = onnx.TensorProto(dims=proto.dims, data_type=proto.data_type, raw_data=stream.read(needed))
                return numpy_helper.to_array(inline)
            except (OSError, ValueError) as error:
                raise CodesignError(f"{file}: cannot read {proto.name!r} ({error}). Restore the file.") from error

        return read

    def _confined(self, model: Path, location: str, name: str) -> Path:
        """Links are followed. A model that is itself a link, as in the Hugging Face cache, has two folders."""
        file = Path(os.path.realpath(model.parent / location))
        inside = file.is_relative_to(model.parent.resolve()) or file.parent == model.resolve().parent
        if not inside or os.path.isabs(location) or os.path.normpath(location).split(os.sep)[0] == "..":
            raise CodesignError(
                f"{self.place}: the data of {name!r} is at {location!r}, outside the model's folder. "
                "Save the model again, with its data beside it."
            )
        return file


def check_shape(shape: tuple[int, ...]) -> None:
    limits.check("the rank of a tensor", len(shape), limits.RANK)
    limits.check("the elements of a tensor", math.prod(shape), limits.TENSOR_ELEMENTS)


def _bits(dtype: np.dtype) -> int:
    if dtype.itemsize > 1 or dtype.kind == "b":
        return 8 * dtype.itemsize
    return (ml_dtypes.iinfo(dtype) if "int" in dtype.name else ml_dtypes.finfo(dtype)).bits
