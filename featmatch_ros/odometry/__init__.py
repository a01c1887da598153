"""Tracks in; poses out."""
