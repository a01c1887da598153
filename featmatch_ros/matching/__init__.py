"""Images in; features and matches out."""
