"""A model's matrices, and the time of the kernels that run them."""
