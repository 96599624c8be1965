"""A training job's layout, memory and programs."""
