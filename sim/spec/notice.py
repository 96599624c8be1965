"""What a progress callback is told besides how far the work has come."""


class Notice(str):
    """Advice for whoever waits. The command line shows it at once, on a line of its own."""
