"""`sim.sweep`: many runs of one scenario, as one table."""
