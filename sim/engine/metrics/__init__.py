"""A finished replay, as tables."""
