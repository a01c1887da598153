"""Publishing recordings: `featmatch play`, and the part of replay tests that publishes."""
