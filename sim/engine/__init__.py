"""Seconds: the agents, bandwidth sharing and cohorts."""
