"""Makes the built-in model. See README.md in this folder."""
