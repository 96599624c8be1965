# Rainier's workloads are not public, so this model and its layout are assumptions.
description: One step of a 1.7-trillion-parameter model on Project Rainier's half a million chips
cluster:
  system: rainier
jobs:
  - name: pretrain
    model: {layers: 128, hidden: 32768, heads: 256, kv_heads: 64, ffn: 110592, vocab: 131072}
    seq_len: 8192
    micro_batches: 8
    # A stage of a replica fills one UltraServer, and 1,952 replicas fill the cluster. Each has few
    # microbatches, so the pipeline is short and interleaved.
    parallel: {tp: 64, pp: 4, virtual_stages: 8, zero: 1}
expect:
  summary.chips: {min: 490_000, max: 524_288}
  summary.exact: {value: true}
  # 128 × 32,768 × (2.5 × 32,768 + 3 × 110,592), and two embeddings.
  jobs.pretrain.parameters: {value: 1.7438e12, within: 0.1%}
  # With 4 stages of 8 chunks and 8 microbatches, the bubble alone leaves at most 64/67.
  jobs.pretrain.utilisation: {max: 0.955}
  jobs.pretrain.mfu: {min: 15%, max: 50%}
  jobs.pretrain.memory_bytes: {max: 96 GiB}
  # 870 W a chip, times a PUE of 1.2.
  summary.peak_power_w: {value: 522 MW, within: 1%}
