"""Many runs: sweeps, comparisons, forecasts, plans, calibration and validation."""
