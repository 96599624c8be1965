"""Scenario files, overrides and the catalog, resolved into a validated scenario."""
