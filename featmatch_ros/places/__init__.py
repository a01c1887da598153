"""Keyframes that are kept, and recognised later."""
