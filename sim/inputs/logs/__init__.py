"""Job logs and fault logs."""
