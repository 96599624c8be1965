"""Which links a send crosses."""
