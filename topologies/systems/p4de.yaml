description: P4de, eight 80 GB A100s with 400 Gb/s of EFA
aliases: [p4de.24xlarge]
chip: a100-80gb
chips: 8
chips_per_node: 8
scale_up:
  - {name: nvlink, wiring: switch, size: 8, bandwidth: 300 GB/s, latency: 0.5 us}
nic: {count: 4, bandwidth: 100 Gbps, latency: 20 us}
software: nemo
price_per_node_hour: 27.447
caveat: >-
  P4de's collectives were measured on two nodes; P4d borrows them.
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
      P5's figure. The range, half to twice that, is assumed.
    range: {p10: 10 us, p90: 40 us}
  price_per_node_hour:
    basis: reported
    source: >-
      On demand in us-east-1 on 2026-11-09 (datareceipts/data-receipts, 109-gpu-pricing, seen
      second-hand). A Capacity Block costs 17.712.
  library:
    basis: fitted
    source: >-
      Each constant that has no source of its own is fitted to all-reduces on two nodes
      (aws-samples/awsome-distributed-training) and collectives on one DGX A100
      (ai-dynamo/aiconfigurator).
  library.pipelined:
    basis: assumed
    source: The library is taken to cut its data in chunks, which it passes on as they arrive.
  library.streamed:
    basis: assumed
    source: The library is taken to cut its data in chunks, which it passes on as they arrive.
  library.efficiency.tree.nic:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice what is lost, is
      assumed.
    range: {p10: 90%, p90: 98%}
  library.protocols.ll.step.scale_up:
    basis: assumed
    source: >-
      NCCL's own estimate (NVIDIA/nccl@5067397, src/graph/tuning.cc). The range, half to twice that,
      is assumed.
    range: {p10: 0.05 us, p90: 0.2 us}
  library.protocols.ll.gap:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice that, is assumed.
    range: {p10: 0.5 us, p90: 2 us}
  library.protocols.ll.efficiency.nic:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, 1.4 times either way, is assumed.
    range: {p10: 1.8%, p90: 3.5%}
  library.protocols.ll128.gap:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice that, is assumed.
    range: {p10: 0.5 us, p90: 2 us}
  library.protocols.simple.gap:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice that, is assumed.
    range: {p10: 1.5 us, p90: 6 us}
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
  launch: 13.2 us
  overlap: 46.1%
  efficiency:
    tree:
      nic: 95%  # not fitted
    all_to_all:
      scale_up: 86.1%
  protocols:
    ll:
      step:
        scale_up: 0.1 us  # not fitted
        nic: 55.9 us
      gap: 1 us  # not fitted
      efficiency:
        scale_up: 6.66%
        nic: 2.5%  # not fitted
    ll128:
      step:
        scale_up: 0.668 us
        nic: 80.8 us
      gap: 1 us  # not fitted
      efficiency:
        scale_up: 40.6%
        nic: 29.8%
    simple:
      step:
        scale_up: 14.9 us
        nic: 318 us
      gap: 3 us  # not fitted
      efficiency:
        scale_up: 74.1%
        nic: 88.9%
