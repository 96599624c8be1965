"""Tables to people."""
