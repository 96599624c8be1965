"""Chips, links, routes and placement."""
