"""Megatron-LM's arguments as a scenario. What they leave out takes Megatron's defaults."""
