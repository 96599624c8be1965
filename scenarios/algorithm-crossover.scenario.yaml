# Three UltraServers run the same all-reduce, each with its own algorithm. Neuron's documented choice
# is mesh below 1 MB, halving-doubling up to 56 MB, and KangaRing above. In each case, one bound has
# that choice below it and the other two above.
description: Which all-reduce algorithm wins at which size on a Trn2 UltraServer
cluster:
  system: trn2-ultraserver
  chips: 192
jobs:
  - {name: mesh, kind: collective, op: all_reduce, size: 16 MiB, chips: 64, algorithm: mesh}
  - name: halving-doubling
    kind: collective
    op: all_reduce
    size: 16 MiB
    chips: 64
    algorithm: halving_doubling
  - {name: kangaring, kind: collective, op: all_reduce, size: 16 MiB, chips: 64, algorithm: kangaring}
cases:
  - name: 256 KiB
    set: {jobs.mesh.size: 256 KiB, jobs.halving-doubling.size: 256 KiB, jobs.kangaring.size: 256 KiB}
    expect:
      jobs.mesh.time_s: {max: 50 us}
      jobs.halving-doubling.time_s: {min: 50 us}
      jobs.kangaring.time_s: {min: 50 us}
  - name: 16 MiB
    expect:
      jobs.mesh.time_s: {min: 400 us}
      jobs.halving-doubling.time_s: {max: 400 us}
      jobs.kangaring.time_s: {min: 400 us}
  - name: 256 MiB
    set: {jobs.mesh.size: 256 MiB, jobs.halving-doubling.size: 256 MiB, jobs.kangaring.size: 256 MiB}
    expect:
      jobs.mesh.time_s: {min: 2.5 ms}
      jobs.halving-doubling.time_s: {min: 2.5 ms}
      jobs.kangaring.time_s: {max: 2.5 ms}
expect:
  # A chip has four links of 128 GB/s and two of 64.
  jobs.kangaring.bus_bandwidth_bytes_per_s: {max: 640 GB/s}
