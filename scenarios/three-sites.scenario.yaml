# The sites' sizes, their uplinks and the 5 ms between them are examples.
description: An all-reduce across three uneven sites, with and without reducing in each site first
cluster:
  system: trn2-ultraserver
  chips: 24576
  tiers:
    - {name: site, nodes: [768, 512, 256], uplink: 10 Tbps, latency: 5 ms}
jobs:
  - name: all-reduce
    kind: collective
    op: all_reduce
    size: 4 GiB
    algorithm: {scale_up: kangaring, nic: halving_doubling, site: mesh}
cases:
  - name: sites first  # crosses between sites twice
    expect:
      jobs.all-reduce.time_s: {max: 45 ms}
  - name: sites ignored  # some pair is in different sites in most rounds
    set: {jobs.all-reduce.algorithm: hierarchical}
    expect:
      jobs.all-reduce.time_s: {min: 55 ms}
  - name: one ring  # twice the buffer through one NIC of 25 GB/s
    set: {jobs.all-reduce.algorithm: ring}
    expect:
      jobs.all-reduce.time_s: {min: 343 ms}
expect:
  # 13 ms through a chip's links, and 5 ms between sites each way.
  summary.simulated_s: {min: 23 ms}
