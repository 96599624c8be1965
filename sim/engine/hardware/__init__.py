"""The SimPy agents: chips, their collective engines, and links."""
