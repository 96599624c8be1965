"""The time of a step without a replay: its programs are walked once, with no events."""
