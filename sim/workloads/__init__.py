"""Turns each kind of job into the programs that its ranks run, and works out its memory."""
