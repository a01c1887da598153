"""Geometry and solvers."""
