"""Which job gets which chips, and when. `dispatcher.py` makes one pass of it."""
