"""The links that each process group of a job uses."""
