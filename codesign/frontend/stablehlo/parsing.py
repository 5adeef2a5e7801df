"""MLIR text and bytecode to a module.

MLIR's bytecode reader trusts its input: one damaged byte can crash it, or have it fill the memory. So bytecode from
outside is first read by a process that may die, which runs this file as a script.
"""

from __future__ import annotations

import contextlib
import subprocess
import sys
from typing import Any

from jax.extend.mlir import deserialize_portable_artifact
from jax.interpreters import mlir

BYTECODE = b"ML\xefR"


def parse(content: bytes) -> Any:
    context = mlir.make_ir_context()
    if content.startswith(BYTECODE) and b"StableHLO_v" in content[:32]:
        return deserialize_portable_artifact(content, context)
    return mlir.ir.Module.parse(content, context)


def is_safe(bytecode: bytes) -> bool:
    """Whether `parse` returns or raises."""
    try:
        trial = subprocess.run([sys.executable, "-P", __file__], input=bytecode, capture_output=True, timeout=300)
    except subprocess.TimeoutExpired:
        return False
    return trial.returncode == 0


def _trial(content: bytes) -> None:
    with contextlib.suppress(ImportError, ValueError, OSError):  # not every system has these limits
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        used = resource.getrusage(resource.RUSAGE_SELF)
        seconds = int(used.ru_utime + used.ru_stime) + 5 + len(content) // 10**7
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_DATA, (8 * 2**30 + 8 * len(content),) * 2)
    with contextlib.suppress(Exception):
        parse(content)


if __name__ == "__main__":
    _trial(sys.stdin.buffer.read())
