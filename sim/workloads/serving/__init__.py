"""Inference: requests, continuous batching, and the programs that serve them."""
