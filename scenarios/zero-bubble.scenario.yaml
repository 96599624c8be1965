description: Pipeline schedules side by side, on eight ideal stages with 16 microbatches
cluster:
  chips: 8
  chip: {flops: {bf16: 667 TFLOPS}, memory: 96 GiB, memory_bandwidth: 1 EB/s}
  scale_up: [{name: switch, wiring: switch, size: 8, bandwidth: 1 EB/s}]
jobs:
  - name: pretrain
    model: {layers: 32, hidden: 8192, heads: 64, ffn: 28672, vocab: 0}
    seq_len: 128  # so short that attention is nothing, and the three passes are equal
    micro_batches: 16
    parallel: {pp: 8, schedule: zero_bubble}
cases:
  - name: 1f1b  # 16 / (16 + 7)
    set: {jobs.pretrain.parallel.schedule: 1f1b}
    expect:
      jobs.pretrain.mfu: {value: 0.6957, within: 0.1%}
  - name: interleaved  # 16 / (16 + 7/2)
    set: {jobs.pretrain.parallel.schedule: 1f1b, jobs.pretrain.parallel.virtual_stages: 2}
    expect:
      jobs.pretrain.mfu: {value: 0.8205, within: 0.1%}
  - name: zero-bubble  # 16 / (16 + 7/3)
    expect:
      jobs.pretrain.mfu: {value: 0.8727, within: 0.2%}
