"""The keys of a scenario, as frozen pydantic models, and the units that they are written in."""
