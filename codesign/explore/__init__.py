"""Sweeps a space of designs into a folder: `sweep.sweep` writes it, and `study.load_study` reads it."""
