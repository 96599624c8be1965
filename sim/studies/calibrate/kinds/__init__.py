"""The kinds of measurement. To add one, write a `Predictor` and a `KIND`, and list it here."""

from sim.studies.calibrate.kinds import collectives, kernels, published_steps, serving

KINDS = (collectives.KIND, kernels.KIND, published_steps.KIND, serving.KIND)
"""In the order in which they are fitted: each rests on the constants of those before it."""
