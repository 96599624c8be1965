# The sites' sizes and their links are examples: Rainier's are not public.
description: Llama 3.1 405B on three uneven sites, synchronous or as islands
cluster:
  system: trn2-ultraserver
  sites:
    - {name: indiana, chips: 12288}
    - {name: canton, chips: 8192}
    - {name: ohio, chips: 4096}
  site_links:
    - {between: [indiana, canton], bandwidth: 2 Tbps, distance: 1400 km}
    - {between: [indiana, ohio], bandwidth: 2 Tbps, distance: 400 km}
    - {between: [canton, ohio], bandwidth: 2 Tbps, distance: 1300 km}
jobs:
  - name: pretrain
    model: llama-3.1-405b
    seq_len: 8192
    global_batch: 3072
    # The replicas come last, so each site holds whole ones, and only gradients cross.
    parallel: {tp: 32, pp: 8, virtual_stages: 2, zero: 1, order: [tp, pp, dp]}
cases:
  - name: synchronous  # each site sends 4/3 of 406 billion gradients, over two links of 250 GB/s
    expect:
      jobs.pretrain.all_reduce_time_s: {min: 2.1 s}
  - name: islands  # the same, in 16 bits, once in 100 steps
    set: {jobs.pretrain.islands: {sync_every: 100}}
    expect:
      jobs.pretrain.all_reduce_exposed_s: {max: 1 s}
  - name: a link is cut  # Canton has one link left for all of its traffic
    set: {faults: [{site_link: [indiana, canton]}]}
    expect:
      jobs.pretrain.all_reduce_time_s: {min: 4.3 s}
