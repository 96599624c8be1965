# A chip's MTBF is Llama 3's: 16,384 GPUs for 54 days, over 419 interruptions. The repair, the save
# and the restart times are assumptions.
description: Ninety days on Rainier, losing a chip every six minutes, under three kinds of recovery
cluster:
  system: rainier
jobs:
  - name: pretrain
    model: {layers: 128, hidden: 32768, heads: 256, kv_heads: 64, ffn: 110592, vocab: 131072}
    seq_len: 8192
    micro_batches: 32
    parallel: {tp: 64, pp: 16, zero: 1}
    checkpoint: {interval: 30 min, save: 20 s}
    recovery: {policy: elastic, detect: 10 s, restart: 30 s}
campaign:
  duration: 90 d
  start_date: 2027-03-01
  failures:
    - {name: chip, component: chip, mtbf: 50_677 h, repair: 20 h}
expect:
  # 499,712 chips × 2,160 h ÷ 50,677 h.
  summary.failures: {value: 21_300, within: 3%}
cases:
  - name: elastic
    expect:
      jobs.pretrain.goodput: {min: 65%, max: 88%}
  # Only the replica that is hit stops. It is slower to rejoin than the elastic job is to restart.
  - name: replica
    set:
      jobs.pretrain.recovery: {policy: replica, restart: 2 min, reconfigure: 5 s}
    expect:
      # 200 of 7,808 UltraServers are broken, saves cost 1.1%, and the stalls 1.4%.
      jobs.pretrain.goodput: {min: 93%, max: 97%}
  # About 200 UltraServers have a dead node at any time, so 256 are kept in reserve.
  - name: restart
    set:
      jobs.pretrain.chips: 483_328
      jobs.pretrain.spares: 16_384
      jobs.pretrain.checkpoint.interval: auto
      jobs.pretrain.recovery.policy: restart
    expect:
      jobs.pretrain.repair_wait_s: {max: 1 h}
      jobs.pretrain.goodput: {min: 50%, max: 68%}
