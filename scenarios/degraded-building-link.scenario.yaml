# The link between two buildings of 4,096 chips keeps 2% of its 25.6 TB/s. What that costs depends
# on what crosses it. Cut by stage, 2,048 chips send activations over it at once. Cut by replica,
# only one hop of each gradient ring crosses it: 16 NICs' worth for each stage.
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
  - {uplink: [building, 1], factor: 0.02}
cases:
  - name: pipeline-across
    expect:
      jobs.pretrain.slowdown: {min: 1.03}
  - name: gradients-across
    set: {jobs.pretrain.parallel.order: [tp, cp, pp, dp]}
    expect:
      jobs.pretrain.slowdown: {max: 1.01}
