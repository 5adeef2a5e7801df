"""JAX functions and StableHLO modules, parsed by JAX's own MLIR and run by XLA."""

from __future__ import annotations

from typing import Any

from codesign.frontend.imported import Imported, Request
from codesign.frontend.translation import Translation, require


def read(source: Any, request: Request) -> Imported:
    require("jax", "jax", "a JAX function or a StableHLO module", request.place)
    from codesign.frontend.stablehlo.importer import Importer
    from codesign.frontend.stablehlo.sources import open_program

    work = Translation(request)
    return Importer(open_program(source, work), work).run()
