"""Describes what a release promises. `python -m tools.release` records it, and test/release holds it."""
