"""Judging a run, with or without a truth, and comparing two. docs/evaluate.md gives each figure's method."""
