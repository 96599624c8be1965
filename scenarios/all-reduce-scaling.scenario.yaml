# Each UltraServer scatters the buffer first, so a chip's NIC carries only 1/64 of it, and the time
# hardly grows with the cluster. `ultrasim sweep all-reduce-scaling --out DIR` runs every size.
description: One all-reduce of 1 GiB on 64 to 524,288 chips of Project Rainier
cluster:
  system: rainier
  chips: 4096
jobs:
  - {name: all-reduce, kind: collective, op: all_reduce, size: 1 GiB}
sweep:
  cluster.chips: [64, 512, 4096, 32768, 524288]
expect:
  # Twice the buffer through a chip's 640 GB/s takes 3.3 ms. Twice the time of one UltraServer is 11.
  jobs.all-reduce.time_s: {min: 3.3 ms, max: 11 ms}
