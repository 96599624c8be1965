description: DeepSeek-V3's own run on 2,048 H800s, whose step took 19.9 s
# The step and the layout are from DeepSeek's "Insights into DeepSeek-V3" (arXiv 2505.09343, table 4)
# and deepseek-ai/profile-data. Its DualPipe on 16 devices is two mirrored DualPipeV of 8.
cluster:
  system: hgx-h800
  chips: 2048
jobs:
  - name: pretrain
    model: {base: deepseek-v3, mtp_layers: 1}
    seq_len: 4096
    global_batch: 15360
    precision: fp8
    parallel:
      pp: 8
      ep: 64
      zero: 1
      schedule: dualpipe_v
      split: [4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 1]  # inferred from four layers a chunk
    dispatch: {deduplicate: true, max_domains: 4, precision: fp8, overlap: true}
    routing: learned
    recompute: [projections]  # the nearest to its recomputing of attention's up-projections
    # The real run fitted in 80 GB by also saving activations in FP8, and by recomputing norms and
    # SwiGLU. Neither is simulated.
    check_memory: false
expect:
  jobs.pretrain.step_time_s: {value: 19.926 s, within: 15%}
  summary.exact: {value: true}
