"""Files in, specs out."""
