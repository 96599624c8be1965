"""Weeks of jobs, failures and scheduling. Start at `job.py`, then `simulation.py`."""
