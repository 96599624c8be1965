# Each job has half the chips of every node, with their NICs, so only the pods' trunks are shared. At
# 4:1 a trunk carries 200 GB/s, and either job could nearly fill it. Sharing is fair by send, and an
# all-to-all has far more sends on the trunk than a ring has.
description: An all-reduce beside a neighbour's all-to-all, on an oversubscribed tier
cluster:
  system: trn2
  chips: 64
  tiers:
    - {name: pod, nodes: 2, oversubscription: 4}
jobs:
  - name: gradients
    kind: collective
    op: all_reduce
    size: 4 GiB
    algorithm: multi_ring
    chips: 32
    placement: spread
  - {name: neighbour, kind: collective, op: all_to_all, size: 8 GiB, chips: 32}
cases:
  - name: oversubscribed
    expect:
      jobs.gradients.slowdown: {min: 1.5}
  - name: non-blocking
    set: {cluster.tiers.pod.oversubscription: 1}
    expect:
      jobs.gradients.slowdown: {value: 1, within: 0.1%}
