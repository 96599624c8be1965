"""Many runs: sweeps, plans, calibration and validation."""
