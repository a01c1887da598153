"""Publishing recordings: `featmatch play` and the demo."""
