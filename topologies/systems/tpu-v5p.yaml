description: A TPU v5p slice, the most nearly cubic 3-D torus of its size, up to 16 × 20 × 28
aliases: [v5p]
chip: tpu-v5p
chips: 64
chips_per_node: 4
sliced: true
scale_up:
  - {name: x, wiring: ring, size: 16, bandwidth: 100 GB/s, latency: 1 us}
  - {name: y, wiring: ring, size: 20, bandwidth: 100 GB/s, latency: 1 us}
  - {name: z, wiring: ring, size: 28, bandwidth: 100 GB/s, latency: 1 us}
nic: {count: 1, bandwidth: 25 GB/s, latency: 15 us}
software: maxtext
caveat: >-
  No measurement of this system is at hand, so its collective times are unvalidated.
sources:
  chips_per_node:
    basis: reported
    source: >-
      jax-ml/scaling-book, tpus.md and sharding.md
  scale_up:
    basis: derived
    source: >-
      1,200 GB/s a chip in both directions, over six links (Google's table of TPU specifications).
      The shape and the latency are from jax-ml/scaling-book, tpus.md and sharding.md.
  sliced:
    basis: assumed
    source: >-
      Every slice is taken to wrap round on all three axes.
  nic:
    basis: reported
    source: >-
      jax-ml/scaling-book, tpus.md and sharding.md
  nic.latency:
    basis: assumed
    source: >-
      EFA's figure. The range, half to twice that, is assumed.
    range: {p10: 7.5 us, p90: 30 us}
  tiers:
    basis: assumed
    source: >-
      No oversubscription is published, so the network is taken to be non-blocking.
  library:
    basis: assumed
    source: >-
      No measurements are at hand. Rings run on all links at 90% of their rate.
  library.protocols.ici.efficiency.scale_up:
    basis: assumed
    source: >-
      No run settles it. The range, half to twice what is lost, is assumed.
    range: {p10: 80%, p90: 95%}
  library.protocols.ici.efficiency.nic:
    basis: assumed
    source: >-
      No run settles it. The range, half to twice what is lost, is assumed.
    range: {p10: 80%, p90: 95%}
  library.launch:
    basis: assumed
    source: >-
      No run settles it. The range, half to twice that, is assumed.
    range: {p10: 5 us, p90: 20 us}
library:
  launch: 10 us
  pipelined: true
  streamed: true
  overlap: 50%
  rules:
    - {ops: [all_to_all], use: [mesh]}
    - {spans: [domain], max_size: 64 MiB, use: [multi_ring, hierarchical]}
    - {spans: [domain], use: [multi_ring]}
    - {spans: [both], use: [hierarchical]}
  protocols:
    ici:
      efficiency: {scale_up: 90%, nic: 90%}
