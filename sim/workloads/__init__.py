"""Jobs, as per-rank programs and memory."""
