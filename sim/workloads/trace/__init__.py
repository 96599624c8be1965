"""Execution traces: graphs of operations, put in order and turned into programs."""
