# Every figure here is an example: Rainier's sites, links and workloads are not public. The tutorial
# comes to these choices at a 64th of the size.
description: A trillion parameters of experts on 30T tokens, at three sites of 514 MW that arrive in phases
cluster:
  system: rainier
  pue: 1.2
  sites:  # each has as many chips as its power feeds, so other systems compare at equal power
    - {name: indiana, max_power: 274 MW}
    - {name: canton, max_power: 137 MW, deliveries: [{share: 50%, at: 3 d}]}
    - {name: ohio, max_power: 103 MW, deliveries: [{share: 100%, at: 7 d}]}
  site_links:
    - {between: [indiana, canton], bandwidth: 25 Tbps, distance: 1400 km}
    - {between: [indiana, ohio], bandwidth: 25 Tbps, distance: 450 km}
    - {between: [canton, ohio], bandwidth: 25 Tbps, distance: 1400 km}
jobs:
  - name: pretrain
    model: {layers: 80, hidden: 12288, heads: 96, kv_heads: 8, ffn: 5120, experts: 64, top_k: 8, vocab: 131072}
    seq_len: 4096
    micro_batches: 4
    tokens: 30T
    # One UltraServer holds all experts of a stage, so no token leaves it.
    parallel: {tp: 8, pp: 4, virtual_stages: 5, ep: 64, expert_tp: 1, zero: 1}
    islands: {sync_every: 50}
    min_chips: 65536
    checkpoint: {interval: 30 min, save: 20 s}
    recovery: {policy: replica, detect: 30 s, restart: 2 min, reconfigure: 5 s}
campaign:
  start_date: 2027-03-01
  failures: llama-3
uncertain:
  cluster.sites.ohio.deliveries.0.at: {min: 7 d, max: 14 d}
  jobs.pretrain.recovery.restart: {p10: 1 min, p90: 10 min}
expect:
  summary.peak_power_w: {value: 514 MW, within: 1%}
  jobs.pretrain.parameters: {value: 1e12, within: 1%}
  jobs.pretrain.end_date: {max: 2027-03-15}
cases:
  - name: trainium2
    expect:
      # 514 MW ÷ 1.2 ÷ 870 W a chip.
      summary.chips: {value: 492_300, within: 0.1%}
  - name: trainium3  # AWS gives neither its power, which is assumed here, nor its price
    set:
      cluster.system: trn3-ultraserver
      cluster.power_per_node: 19 kW
      cluster.tiers: [{name: building, nodes: 4096, oversubscription: 4, latency: 50 us}]
  - name: gb200  # groups of 8 experts fill a rack of 72, which groups of 64 do not
    set:
      cluster.system: gb200-nvl72
      cluster.tiers: [{name: building, nodes: 16380, oversubscription: 4, latency: 50 us}]
      jobs.pretrain: {micro_batches: 8, parallel: {tp: 4, pp: 8, virtual_stages: 5, ep: 8}}
      method: banded  # stages straddle racks, which is slow to replay exactly
      bands: 1
