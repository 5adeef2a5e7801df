"""The lowering of each ONNX operator. Importing a module here adds its operators to `call.LOWERINGS`."""

from codesign.frontend.onnx.ops import constants, elementwise, indexing, linear, norms, reductions, views, windows

__all__ = ["constants", "elementwise", "indexing", "linear", "norms", "reductions", "views", "windows"]
