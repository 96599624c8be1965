"""Algorithms, as phases of sends."""
