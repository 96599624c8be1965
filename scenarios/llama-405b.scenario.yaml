description: Llama 3.1 405B on 16,384 Trainium2 chips, with Meta's batch of 16 million tokens
cluster:
  system: trn2-ultraserver
  chips: 16384
jobs:
  - name: pretrain
    model: llama-3.1-405b
    seq_len: 8192
    global_batch: 2048
    parallel: {tp: 16, pp: 8, virtual_stages: 4, zero: 1}
expect:
  jobs.pretrain.parameters: {value: 405_853_388_800}
  jobs.pretrain.mfu: {min: 20%, max: 55%}
  jobs.pretrain.memory_bytes: {max: 96 GiB}
