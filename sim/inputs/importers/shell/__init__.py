"""Reads the options that a launch script passes to its program. Nothing is ever run."""
