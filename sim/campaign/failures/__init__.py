"""Where faults come from, and what they do to chips and jobs. Start at `injector.py`."""
