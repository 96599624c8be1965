description: DGX A100, eight 80 GB A100s with 8 × 200 Gb/s of InfiniBand
aliases: [dgx-a100-80gb]
chip: a100-80gb
chips: 8
chips_per_node: 8
scale_up:
  - {name: nvlink, wiring: switch, size: 8, bandwidth: 300 GB/s, latency: 0.5 us}
nic: {count: 8, bandwidth: 200 Gbps, latency: 2.5 us}
software: nemo
caveat: >-
  This system's collectives were measured only inside one node.
sources:
  chips_per_node:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, compute/accelerator and network
  scale_up:
    basis: reported
    source: >-
      12 NVLinks of 25 GB/s each way (stas00/ml-engineering@744d01e, compute/accelerator and
      network). The latency is just under NCCL's figure for its fastest hop.
  nic:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, compute/accelerator and network
  tiers:
    basis: assumed
    source: >-
      No oversubscription is published, so the network is taken to be non-blocking.
  library.rules:
    basis: derived
    source: >-
      NCCL's ring and tree, and where the switch reduces its NVLS, whichever is fastest
      (NVIDIA/nccl@5067397, src/graph/tuning.cc).
  nic.latency:
    basis: assumed
    source: >-
      Just under NCCL's figure for its fastest network hop (NVIDIA/nccl@5067397,
      src/graph/tuning.cc).
  library.protocols:
    basis: fitted
    source: >-
      With the library's other constants, to collectives on one node (ai-dynamo/aiconfigurator).
  library.protocols.simple.efficiency.nic:
    basis: assumed
    source: >-
      No measurement between nodes is at hand.
library:
  pipelined: true
  streamed: true
  rules:
    - {ops: [all_to_all], use: [mesh]}
    - {ops: [all_reduce], spans: [domain], use: [multi_ring]}
    - ops: [all_reduce]
      use:
        - multi_ring
        - {scale_up: multi_ring, nic: tree}
    - {use: [multi_ring]}
  # `ultrasim calibrate` writes the rest of this file.
  launch: 13.3 us
  overlap: 52.1%
  efficiency:
    tree:
      nic: 95%  # not fitted
    all_to_all:
      scale_up: 86.5%
      nic: 80%  # not fitted
  protocols:
    ll:
      step:
        scale_up: 0.133 us
        nic: 1.5 us  # not fitted
      gap: 1 us  # not fitted
      efficiency:
        scale_up: 21.8%
        nic: 25%  # not fitted
    ll128:
      step:
        scale_up: 1.39 us
        nic: 5 us  # not fitted
      gap: 1 us  # not fitted
      efficiency:
        scale_up: 44.5%
        nic: 40%  # not fitted
    simple:
      step:
        scale_up: 18 us
        nic: 8.5 us  # not fitted
      gap: 3 us  # not fitted
      efficiency:
        scale_up: 74.5%
        nic: 92%  # not fitted
