"""Bounds on what a model may ask of the importer, far above real use. docs/models.md lists them."""

from codesign.errors import CodesignError

NODES = 250_000  # after functions are expanded and loops unrolled; Llama-3 405B has about 15,000
STEPS = 10_000  # of one unrolled loop or recurrent layer
DEPTH = 32  # of functions and subgraphs within each other
FOLDED_ELEMENTS = 1 << 24  # of a constant that must be computed to learn a shape
TENSOR_ELEMENTS = 1 << 48
RANK = 16
CONFIG_BYTES = 1 << 24


class LimitError(CodesignError):
    """A limit is passed. Nothing more of the model is read."""


def check(what: str, count: int, limit: int, remedy: str = "Use a smaller part of the model.") -> None:
    if count > limit:
        raise LimitError(f"{what} would be {count:,}, and the limit is {limit:,}. {remedy}")
