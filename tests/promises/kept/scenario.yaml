name: kept
seed: 1
cluster:
  chips: 16
  chip: {flops: {bf16: 100 TFLOPS}, memory: 96 GiB, memory_bandwidth: 2 TB/s}
  chips_per_node: 4
  scale_up:
    - {name: x, wiring: switch, size: 4, bandwidth: 800 Gbps}
  nic: {count: 2, bandwidth: 25 GB/s, latency: 15 us}
  tiers:
    - {name: pod, nodes: 2, oversubscription: 2}
  price_per_node_hour: 10
  power_per_node: 4 kW
jobs:
  # 2 × 3/4 × 1 GB at half of 100 GB/s is 30 ms.
  - {name: sum, kind: collective, op: all_reduce, size: 1 GB, algorithm: ring, placement: [0, 1, 2, 3]}
  - name: train
    chips: 8
    model: gpt-2
    seq_len: 1024
    global_batch: 4
    parallel: {tp: 2, pp: 2, zero: 1}
  # It sets the length of the run: four nodes for an hour cost $40.
  - {name: hold, kind: fixed, runtime: 1 h, chips: 4}
faults:
  - {link: [0, 1], factor: 0.5}
timeline_ranks: [0]
expect:
  jobs.sum.time_s: {value: 30 ms, within: 1%}
  summary.utilisation: {min: 0, max: 1}
