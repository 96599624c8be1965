description: Mixtral 8x7B on 256 Trainium2 chips, with even and with uneven routing
cluster:
  system: trn2-ultraserver
  chips: 256
jobs:
  - name: pretrain
    model: mixtral-8x7b
    seq_len: 4096
    global_batch: 512
    parallel: {tp: 2, ep: 8, zero: 1}
expect:
  jobs.pretrain.parameters: {value: 46_702_792_704}
cases:
  - name: even
    expect:
      jobs.pretrain.mfu: {min: 20%, max: 50%}
  - name: uneven
    set: {jobs.pretrain.routing_imbalance: 2}
    expect:
      jobs.pretrain.mfu: {min: 10%, max: 25%}
