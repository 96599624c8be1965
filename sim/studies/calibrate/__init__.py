"""`ultrasim validate` and `ultrasim calibrate`: predictions against measurements.

`fitter` fits constants to times and knows nothing of what was timed. `predictor` adds hold-out by
group, and `error_tables` sums up the errors. Each module in `kinds` supplies the constants and the
predictions for one kind of measurement.
"""
