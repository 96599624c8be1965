"""The result tables' columns, and saving and loading them."""
