"""Bags, data-set folders and videos, as streams of frames."""
