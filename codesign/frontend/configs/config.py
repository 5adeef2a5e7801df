"""The keys of a config file, checked as they are read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from codesign.errors import CodesignError
from codesign.frontend.dims import refuse_unknown

ACTIVATIONS = ("gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh", "relu", "relu6", "silu", "swish")
MOST_LAYERS = 1024


class Dim(int):
    """A size that knows which of the user's dimensions it is."""

    name: str

    def __new__(cls, size: int, name: str = "") -> Dim:
        dim = super().__new__(cls, size)
        dim.name = name
        return dim


class Config:
    """Where a key has several spellings, they are given together, parted by spaces. A null is an absent key."""

    def __init__(self, data: Mapping[str, Any], given: Mapping[str, int], place: str) -> None:
        self.data, self.given, self.place = data, given, place
        self.bound: dict[str, int] = {}

    def error(self, key: str, text: str) -> CodesignError:
        return CodesignError(f"{self.place}: {key}: {text}")

    def _find(self, keys: str, default: Any) -> tuple[str, Any]:
        for key in keys.split():
            if self.data.get(key) is not None:
                return key, self.data[key]
        if default is None:
            raise self.error(keys.split()[0], "this key is missing. Add it.")
        return keys.split()[0], default

    def _whole(self, key: str, value: Any, least: int, most: int = 2**31 - 1) -> int:
        if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most or value % 1:
            raise self.error(key, f"it is {value!r}. Give a whole number from {least} to {most:,}.")
        return int(value)

    def whole(self, keys: str, default: int | None = None, least: int = 1, most: int = 2**31 - 1) -> int:
        return self._whole(*self._find(keys, default), least, most)

    def wholes(
        self, key: str, default: Sequence[int] | None = None, least: int = 1, most: int = 2**31 - 1
    ) -> list[int]:
        values = self._find(key, default)[1]
        if not isinstance(values, list | tuple) or len(values) > MOST_LAYERS:
            raise self.error(key, f"it is {values!r}. Give a list of whole numbers.")
        return [self._whole(key, value, least, most) for value in values]

    def number(self, keys: str, default: float) -> float:
        key, value = self._find(keys, default)
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e30:
            raise self.error(key, f"it is {value!r}. Give a positive number.")
        return float(value)

    def flag(self, keys: str, default: bool) -> bool:
        key, value = self._find(keys, default)
        if not isinstance(value, bool):
            raise self.error(key, f"it is {value!r}. Give true or false.")
        return value

    def choice(self, keys: str, default: str | None, choices: Sequence[str]) -> str:
        key, value = self._find(keys, default)
        if not isinstance(value, str) or value not in choices:
            raise self.error(key, f"{value!r} is not supported. Use one of {', '.join(choices)}, or export to ONNX.")
        return value

    def divided(self, keys: str, total: int, default: int | None = None) -> int:
        """A count that `total` must be a multiple of."""
        if total % (count := self.whole(keys, default)):
            raise self.error(self._find(keys, default)[0], f"{count} does not divide {total}. Choose one that does.")
        return count

    def dims(self, **defaults: int) -> list[int]:
        """The sizes that the user may set: theirs, else those under the file's `dims`, else these."""
        own = self.data.get("dims", {})
        if not isinstance(own, Mapping):
            raise self.error("dims", f"it is {own!r}. Give a mapping from names to sizes.")
        refuse_unknown([*self.given, *map(str, own)], defaults, self.place)
        sizes = defaults | dict(own) | dict(self.given)
        self.bound = {name: self._whole(name, size, int(name not in ("past", "pad"))) for name, size in sizes.items()}
        return [Dim(size, name) for name, size in self.bound.items()]
