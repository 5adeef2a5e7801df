import sys

import pytest

from codesign.errors import CodesignError
from tests.frontend.frameworks import load


@pytest.mark.parametrize(
    ("file", "module", "extra"),
    [
        ("m.tflite", "ai_edge_litert.schema_py_generated", "tflite"),
        ("m.pt2", "torch.export", "torch"),
        ("m.mlir", "jax", "jax"),
    ],
)
def test_a_missing_extra_says_how_to_install_itself(tmp_path, monkeypatch, file, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / file).touch()
    with pytest.raises(CodesignError, match=rf'pip install "\.\[{extra}\]"'):
        load(tmp_path / file)
