description: DeepSeek-V3 on 65,536 Trainium2 chips, with one set of experts in each UltraServer
cluster:
  system: trn2-ultraserver
  chips: 65536
jobs:
  - name: pretrain
    model: deepseek-v3
    seq_len: 4096
    global_batch: 65536
    routing_imbalance: 1.2
    recompute: selective
    parallel: {tp: 4, pp: 8, ep: 64, expert_tp: 1, zero: 1}
expect:
  jobs.pretrain.parameters: {value: 671_026_419_200, within: 0.1%}
  # With 8 stages and 32 microbatches, the bubble alone leaves at most 32/39.
  jobs.pretrain.utilisation: {min: 10%, max: 0.821}
  jobs.pretrain.memory_bytes: {max: 96 GiB}
  summary.exact: {value: true}
