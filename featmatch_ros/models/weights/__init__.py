"""Checkpoint files: finding, downloading and reading them."""
