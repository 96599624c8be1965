# The paper gives the failures and "over 90%" effective training time. It gives no checkpoint,
# detection or restart times and no spares: these are assumptions.
description: Llama 3 405B's 54 days on 16,384 H100s, with its 419 interruptions and their causes
cluster:
  system: dgx-h100
  chips: 16_640
jobs:
  - name: pretrain
    model: llama-3.1-405b
    chips: 16_384
    seq_len: 8192
    global_batch: 2048
    parallel: {tp: 8, pp: 16, zero: 1}
    recompute: full
    spares: 256
    checkpoint: {interval: auto, save: 10 s}
    recovery: {detect: 2 min, restart: 5 min}
campaign:
  duration: 54 d
  failures: llama-3
expect:
  # Two standard deviations of a Poisson count.
  jobs.pretrain.interruptions: {value: 419, within: 10%}
  jobs.pretrain.goodput: {min: 88%, max: 96%}
