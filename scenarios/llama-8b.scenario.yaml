description: Llama 3.1 8B on one Trn2 node, with and without sharded weights
cluster:
  system: trn2
  chips: 16
jobs:
  - name: pretrain
    model: llama-3.1-8b
    seq_len: 8192
    global_batch: 64
    parallel: {tp: 4, zero: 1}
cases:
  - name: zero-1
    expect:
      # A rank's quarter of the weights alone is 4 GB in BF16.
      jobs.pretrain.memory_bytes: {min: 16 GB}
  - name: zero-3
    set: {jobs.pretrain.parallel: {tp: 1, zero: 3}, jobs.pretrain.recompute: full}
    expect:
      # A sixteenth of 16 bytes a parameter, and little else.
      jobs.pretrain.memory_bytes: {min: 8 GB, max: 30 GB}
expect:
  jobs.pretrain.parameters: {value: 8_030_261_248}
  jobs.pretrain.mfu: {min: 20%, max: 65%}
