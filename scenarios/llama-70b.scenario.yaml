description: Llama 3.1 70B on 1,024 Trainium2 chips
cluster:
  system: trn2-ultraserver
  chips: 1024
jobs:
  - name: pretrain
    model: llama-3.1-70b
    seq_len: 8192
    global_batch: 1024
    parallel: {tp: 16, pp: 4, zero: 1}
expect:
  jobs.pretrain.parameters: {value: 70_553_706_496}
  jobs.pretrain.mfu: {min: 20%, max: 60%}
  # With 4 stages and 64 microbatches, the bubble alone leaves at most 64/67.
  jobs.pretrain.utilisation: {min: 50%, max: 0.956}
  jobs.pretrain.memory_bytes: {max: 96 GiB}
