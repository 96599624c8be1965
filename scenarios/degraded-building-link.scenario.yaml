# Two buildings of 4,096 chips, joined at 4:1, lose nine tenths of the link between them. What that
# costs depends on what crosses it: a pipeline's activations, or the gradients.
description: A degraded link between two buildings, under two ways of laying a job across them
cluster:
  system: trn2-ultraserver
  chips: 8192
  tiers:
    - {name: building, nodes: 256, oversubscription: 4, latency: 50 us}
jobs:
  - name: pretrain
    model: llama-3.1-70b
    seq_len: 8192
    global_batch: 2048
    parallel: {tp: 16, pp: 4, zero: 1}
faults:
  - {uplink: [building, 1], factor: 0.1}
cases:
  - name: pipeline-across
    expect:
      jobs.pretrain.slowdown: {min: 1, max: 1.05}
  - name: gradients-across
    set: {jobs.pretrain.parallel.order: [tp, cp, pp, dp]}
    expect:
      jobs.pretrain.slowdown: {min: 1.05}
