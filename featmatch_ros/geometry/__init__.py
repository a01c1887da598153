"""Transforms, cameras, rigs, and the geometry of two views."""
