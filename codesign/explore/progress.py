"""Shows how far a sweep is, on standard error: a bar in a terminal, and plain lines in a log or a notebook."""

from __future__ import annotations

import sys
import time

from rich import progress as bars
from rich.console import Console

SECONDS_BETWEEN_LINES = 5


class Progress:
    def __init__(self, total: int, visible: bool) -> None:
        self._total, self._visible = total, visible
        self._began = self._last_line = time.monotonic()
        self._done, self._detail, self._printed = 0, "", ""
        self._bar: bars.Progress | None = None
        console = Console(stderr=True)
        if visible and console.is_interactive and not console.is_jupyter:
            columns = (bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn())
            self._bar = bars.Progress(*columns, bars.TextColumn("{task.description}", markup=False), console=console)
            self._task = self._bar.add_task("", total=total)
            self._bar.start()

    def show(self, done: int, front: int, screened: int) -> None:
        self._done = done
        self._detail = f"{front} on the front" + (f", {screened} screened" if screened else "")
        if self._bar:
            self._bar.update(self._task, completed=done, total=max(done, self._total), description=self._detail)
        elif time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            self._line()

    def say(self, message: str) -> None:
        if self._visible:
            print(message, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        elif self._detail:
            self._line()

    def _line(self) -> None:
        line = f"{self._done}/{max(self._done, self._total)} trials, {self._detail}"
        if line != self._printed:
            self._printed, self._last_line = line, time.monotonic()
            self.say(f"{line} ({self._last_line - self._began:.0f} s)")
