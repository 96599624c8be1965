"""Weeks: the scheduler, failures, checkpoints and recovery."""
