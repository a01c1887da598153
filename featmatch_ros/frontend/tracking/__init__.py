"""The tracker's steps, a file each."""
