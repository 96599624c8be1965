description: Eight Intel Gaudi2 in a full mesh of Ethernet, with three more ports each to scale out
chip: gaudi2
chips: 8
chips_per_node: 8
scale_up:
  - {name: roce, wiring: full_mesh, size: 8, bandwidth: 37.5 GB/s, latency: 2.5 us}
nic: {count: 24, bandwidth: 100 Gbps, latency: 2.5 us}
software: nemo
caveat: >-
  No measurement of this system is at hand, so its collective times are unvalidated.
sources:
  chips_per_node:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, compute/accelerator and network
  scale_up:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, compute/accelerator and network. The latency is assumed.
  nic:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, compute/accelerator and network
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
      No measurements are at hand. It is a mesh inside a node, and the fastest algorithm between
      nodes.
  library.protocols.hccl.efficiency.scale_up:
    basis: assumed
    source: >-
      No run settles it. The range, half to twice what is lost, is assumed.
    range: {p10: 70%, p90: 92%}
  library.protocols.hccl.efficiency.nic:
    basis: assumed
    source: >-
      No run settles it. The range, half to twice what is lost, is assumed.
    range: {p10: 70%, p90: 92%}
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
    - {spans: [domain], use: [mesh]}
    - {spans: [both], use: [hierarchical]}
  protocols:
    hccl:
      efficiency: {scale_up: 85%, nic: 85%}
