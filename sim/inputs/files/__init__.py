"""Bytes to text, YAML, JSON, tables and dates, with the place that each value came from."""
