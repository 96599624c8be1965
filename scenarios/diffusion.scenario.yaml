description: The diffusion transformer of FLUX.1-dev on 256 Trainium2 chips, under ZeRO-3
cluster:
  system: trn2-ultraserver
  chips: 256
jobs:
  - name: pretrain
    model: flux.1-dev
    seq_len: 4608  # 4,096 patches of a 1,024 × 1,024 image, and 512 tokens of text
    global_batch: 1024
    micro_batch: 2
    recompute: full
    parallel: {zero: 3}
expect:
  jobs.pretrain.parameters: {value: 11_901_408_320, within: 0.1%}
  # Full recomputation does four forward passes' work for the three that count.
  jobs.pretrain.mfu: {min: 20%, max: 75%}
