name: mlperf
description: NeMo as NVIDIA tunes it for MLPerf Training
base: nemo
expert_errors:

# Fitted: `ultrasim calibrate --catalog` writes these.
measured_on: {gb200: 512, h100: 10752}
errors:
  h100: {low: 0.939, high: 1.065, runs: 8}
  gb200: {low: 0.894, high: 1.117, runs: 2}
matmul_efficiency: 0.928
generations:
  blackwell:
    matmul_efficiency: 0.84

sources:
  matmul_efficiency: &fitted
    basis: fitted
    source: To mlcommons/training_results v3.1 and v5.0
  generations.blackwell.matmul_efficiency: *fitted
