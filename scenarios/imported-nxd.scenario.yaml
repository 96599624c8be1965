# What `ultrasim import scenarios/imports/nxd-llama-70b.yaml` prints, with expectations.
description: Llama 3 70B from a NxD Training configuration, with its rank layout on the torus
cluster: {system: trn2, chips: 32, ranks_per_chip: 4}
jobs:
  - name: pretrain
    model: llama-3.1-70b
    seq_len: 4096
    global_batch: 64
    micro_batch: 1
    parallel: {tp: 32, pp: 2, zero: 1, sequence_parallel: true}
    gradient_precision: fp32
    recompute: selective
    flash_attention: true
    software: neuron
    placement: [0, 1, 2, 3, 12, 13, 14, 15, 4, 5, 6, 7, 8, 9, 10, 11, 16, 17, 18, 19, 28, 29, 30, 31,
      20, 21, 22, 23, 24, 25, 26, 27]
expect:
  jobs.pretrain.parameters: {value: 70_553_706_496}
  jobs.pretrain.mfu: {min: 15%, max: 50%}
