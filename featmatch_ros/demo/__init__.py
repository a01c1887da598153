"""A rendered room with exact truth, for the demo and the tests."""
