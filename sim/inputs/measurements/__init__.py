"""Measured collectives, training steps and serving times."""
