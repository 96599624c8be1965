"""A training job's step: its passes, pipeline schedule, memory and programs."""
