"""Hugging Face model configs as the keys of a model mapping."""
