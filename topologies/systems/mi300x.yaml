description: Eight AMD MI300X in a full mesh
chip: mi300x
chips: 8
chips_per_node: 8
scale_up:
  - {name: infinity_fabric, wiring: full_mesh, size: 8, bandwidth: 64 GB/s, latency: 1 us}
nic: {count: 8, bandwidth: 400 Gbps, latency: 2.5 us}
power_per_node: 14.32 kW
price_per_node_hour: 8.96
software: nemo
caveat: >-
  No measurement of this system is at hand, so its collective times are unvalidated.
sources:
  price_per_node_hour:
    basis: reported
    source: >-
      $1.12 for a GPU is what it costs a hyperscaler to own, and far below a list price
      (SemiAnalysisAI/InferenceX-app@77ca49a, April 2026, seen second-hand).
  power_per_node:
    basis: reported
    source: >-
      1.79 kW for a GPU, all in, so it needs no `pue` or `switching` (SemiAnalysisAI/InferenceX-
      app@77ca49a, April 2026, seen second-hand).
  chips_per_node:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, compute/accelerator and network
  scale_up:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, compute/accelerator and network. The latency is assumed.
  nic:
    basis: assumed
    source: >-
      One 400 Gb/s NIC a chip, as in a DGX H100.
  nic.latency:
    basis: assumed
    source: >-
      As for InfiniBand. The range, half to twice that, is assumed.
    range: {p10: 1.2 us, p90: 5 us}
  tiers:
    basis: assumed
    source: >-
      No oversubscription is published, so the network is taken to be non-blocking.
  software:
    basis: assumed
    source: >-
      No runs on this system are at hand, so it borrows the constants of a stack for NVIDIA GPUs.
  library:
    basis: assumed
    source: >-
      NCCL's algorithms. The 70% inside a node is the reported 313 GB/s of bus bandwidth over
      seven links (stas00/ml-engineering@744d01e, compute/accelerator and network); the rest is
      assumed.
  library.protocols.rccl.efficiency.scale_up:
    basis: assumed
    source: >-
      No run settles it. The range, half to twice what is lost, is assumed.
    range: {p10: 40%, p90: 85%}
  library.protocols.rccl.efficiency.nic:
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
    - {use: [multi_ring, {scale_up: multi_ring, nic: tree}]}
  protocols:
    rccl:
      efficiency: {scale_up: 70%, nic: 90%}
