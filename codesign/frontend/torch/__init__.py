"""PyTorch modules and exported programs, by way of `torch.export` and its Core ATen operators."""

from __future__ import annotations

from typing import Any

from codesign.frontend.imported import Imported, Request
from codesign.frontend.translation import Translation, require


def read(source: Any, request: Request) -> Imported:
    require("torch.export", "torch", "a PyTorch model", request.place)
    from codesign.frontend.torch.exporting import exported
    from codesign.frontend.torch.importer import Importer

    work = Translation(request)
    return Importer(exported(source, work), work).run()
