name: axlearn
description: Apple AXLearn on Trainium, compiled by XLA
base: neuron

overlap_gradients: false

# Fitted: `ultrasim calibrate --catalog` writes these.
measured_on: {trainium2: 1024}
errors:
  trainium2: {low: 0.87, high: 1.629, runs: 3}
generations:
  neuroncore-v3:
    matmul_efficiency: 0.469

sources:
  overlap_gradients:
    basis: assumed
    source: Its two published runs are as slow as if little of ZeRO-3's traffic were hidden.
  generations.neuroncore-v3.matmul_efficiency:
    basis: fitted
    source: >-
      To the two runs of the AXLearn paper, table 3, seen second-hand. It also stands for the
      products that AXLearn recomputes and `selective` does not.
