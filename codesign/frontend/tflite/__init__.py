"""TFLite files, read and run by LiteRT's own schema and interpreter."""

from __future__ import annotations

from pathlib import Path

from codesign.frontend.imported import Imported, Request
from codesign.frontend.translation import require


def read(source: Path, request: Request) -> Imported:
    require("ai_edge_litert.schema_py_generated", "tflite", "a TFLite file", request.place)
    from codesign.frontend.tflite.importer import Importer

    return Importer(source, request).run()
