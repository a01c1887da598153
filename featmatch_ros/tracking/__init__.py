"""A stream of images in; tracks with stable ids out."""
