"""The `codesign` command. Commands import what they need when they run, so that `--help` is immediate."""

from codesign.cli.app import main

__all__ = ["main"]
