description: Llama 3.1 70B on Trainium3 in BF16, in micro-scaled formats and with sparse weights
cluster:
  system: trn3-ultraserver
  chips: 256
jobs:
  - name: pretrain
    model: llama-3.1-70b
    seq_len: 8192
    global_batch: 256
    precision: mxfp8
    parallel: {tp: 8, pp: 2, zero: 1}
cases:
  - name: bf16
    set: {jobs.pretrain.precision: bf16}
    expect:
      jobs.pretrain.step_time_s: {min: 13 s, max: 20 s}
  - name: mxfp8
    expect:
      jobs.pretrain.step_time_s: {max: 13 s}
  - name: mxfp4
    set: {jobs.pretrain.precision: mxfp4}
    expect:
      jobs.pretrain.step_time_s: {max: 13 s}
  - name: sparse
    set: {jobs.pretrain.precision: bf16, jobs.pretrain.sparsity: 4-of-16}
    expect:
      jobs.pretrain.step_time_s: {max: 13 s}
