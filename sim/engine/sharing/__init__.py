"""Max-min sharing of the links between the calls in flight."""
