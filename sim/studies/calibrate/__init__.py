"""Predictions against measurements, and the constants that are fitted to them."""
