name: kept-sites
seed: 1
cluster:
  chip: {flops: {bf16: 100 TFLOPS}, memory: 96 GiB, memory_bandwidth: 2 TB/s}
  chips_per_node: 4
  scale_up:
    - {name: x, wiring: switch, size: 4, bandwidth: 100 GB/s}
  nic: {count: 2, bandwidth: 25 GB/s, latency: 15 us}
  price_per_node_hour: 10
  power_per_node: 4 kW
  idle_power_per_node: 1 kW
  switching: {radix: 8, port_price: 100}
  storage: {write_bandwidth: 1 GB/s}
  # Two nodes for 10 h, one for 10 h and one for 6 h cost $360. A fifth is bought, at $1 an hour.
  # The last node's 4 chips are undelivered for 4 h, which is 57,600 chip-seconds.
  sites:
    - {name: east, max_power: 8 kW}
    - name: west
      chips: 8
      chip: {flops: {bf16: 200 TFLOPS}, memory: 96 GiB, memory_bandwidth: 2 TB/s}
      deliveries: [{chips: 4, at: 2027-03-01 04:00}]
    - {name: north, chips: 4, ownership: {node_price: 1000, life: 1000 h}, switching: null}
  site_links:
    - {between: [east, west], bandwidth: 100 Gbps, distance: 1000 km}
    - {between: [west, north], bandwidth: 100 Gbps, latency: 1 ms}
jobs:
  - name: train
    user: research
    sites: [east, west]
    model: {layers: 2, hidden: 1024, heads: 8, ffn: 1024, vocab: 4096, experts: 4, top_k: 2, mtp_layers: 1}
    seq_len: 4096
    micro_batches: 8
    tokens: 100B
    parallel: {ep: 2, zero: 1, shard: 2}
    dispatch: {deduplicate: true, precision: fp8}
    optimiser: muon
    recompute: [attention, experts]
    islands: {sync_every: 4, bits: 8, fragments: 2, overlap_steps: 1}
    min_chips: 4
    checkpoint:
      - {interval: 1 h, save: 1 s, survives: site, restart: 10 s}
      - {interval: 3 h, save: auto}
    recovery: {policy: replica, groups: 4, detect: 10 s, restart: 1 min, reconfigure: 2 s}
  - {name: prepare, user: product, sites: [north], kind: fixed, chips: 2, runtime: 1 h}
  # It follows an hour's job, and so ends at 3 h.
  - {name: evaluate, user: product, sites: [north], kind: fixed, chips: 2, runtime: 2 h, after: [prepare]}
  - {name: chat, sites: [north], kind: service, period: 10 h, demand: [{at: 0, chips: 1}, {at: 5 h, chips: 2}]}
faults:
  - {site_link: [east, west], factor: 0.5, start: 1 h, duration: 1 h}
campaign:
  start_date: 2027-03-01
  duration: 10 h
  scheduler: {policy: priority, quotas: {product: 2}, enforce_limit: true}
  maintenance: [{node: 0, start: 2 h, duration: 30 min}]
  failures: [{component: site_link, mtbf: 20 h, repair: 5 min}]
  failure_scale: 2
uncertain:
  campaign.failure_scale: {p10: 1, p90: 4}
  jobs.evaluate.runtime: {min: 1 h, max: 3 h}
  jobs.train.islands.bits: [8, 16]
expect:
  summary.cost_usd: {value: 370, within: 1%}
  jobs.evaluate.end_s: {max: 4 h, chance: 90%}
