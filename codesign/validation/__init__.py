"""Holds the machine model against outside measurements."""
