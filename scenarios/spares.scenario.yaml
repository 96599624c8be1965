# 16,384 chips lose 0.32 nodes an hour, and each is away for 20 hours, so 6.5 are in repair on
# average. The chance that more than n are is the Poisson tail: 78% for 4, 21% for 8, 0.04% for 16.
description: How many spare nodes Llama 3.1 405B needs on 16,384 Trainium2 chips
cluster:
  system: trn2-ultraserver
  chips: 16_640
jobs:
  - name: pretrain
    model: llama-3.1-405b
    chips: 16_384
    seq_len: 8192
    global_batch: 2048
    parallel: {tp: 16, pp: 8, virtual_stages: 4, zero: 1}
    spares: 256
    checkpoint: {interval: auto, save: 20 s}
    recovery: {detect: 2 min, restart: 5 min}
campaign:
  duration: 90 d
  failures:
    - {name: chip, component: chip, mtbf: 50_677 h, repair: 20 h}
cases:
  - name: none
    set: {cluster.chips: 16_384, jobs.pretrain.spares: 0}
    expect: {jobs.pretrain.goodput: {max: 2%}}
  - name: 4 nodes
    set: {cluster.chips: 16_448, jobs.pretrain.spares: 64}
    expect: {jobs.pretrain.goodput: {min: 8%, max: 32%}}
  - name: 8 nodes
    set: {cluster.chips: 16_512, jobs.pretrain.spares: 128}
    expect: {jobs.pretrain.goodput: {min: 60%, max: 82%}}
  - name: 16 nodes
    expect:
      # Daly's expectation with no waiting is 90.6%. A spare node is in another UltraServer than
      # the one it stands in for, so its calls cross EFA and the steps are a few per cent slower.
      jobs.pretrain.goodput: {min: 85%, max: 90.6%}
      jobs.pretrain.repair_wait_s: {max: 12 h}
