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
      src/graph/tuning.cc). The range, half to twice that, is assumed.
    range: {p10: 1.2 us, p90: 5 us}
  library:
    basis: fitted
    source: >-
      Each constant that has no source of its own is fitted to collectives on one node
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
  library.protocols.ll.step.nic:
    basis: assumed
    source: >-
      NCCL's own estimate (NVIDIA/nccl@5067397, src/graph/tuning.cc). The range, half to twice that,
      is assumed.
    range: {p10: 0.75 us, p90: 3 us}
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
  library.protocols.ll128.step.nic:
    basis: assumed
    source: >-
      NCCL's own estimate (NVIDIA/nccl@5067397, src/graph/tuning.cc). The range, half to twice that,
      is assumed.
    range: {p10: 2.5 us, p90: 10 us}
  library.protocols.ll128.gap:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice that, is assumed.
    range: {p10: 0.5 us, p90: 2 us}
  library.protocols.ll128.efficiency.nic:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, 1.4 times either way, is assumed.
    range: {p10: 29%, p90: 56%}
  library.protocols.simple.step.nic:
    basis: assumed
    source: >-
      NCCL's own estimate (NVIDIA/nccl@5067397, src/graph/tuning.cc). The range, half to twice that,
      is assumed.
    range: {p10: 4.2 us, p90: 17 us}
  library.protocols.simple.gap:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice that, is assumed.
    range: {p10: 1.5 us, p90: 6 us}
  library.protocols.simple.efficiency.nic:
    basis: assumed
    source: >-
      No measurement between nodes is at hand. The range, half to twice what is lost, is assumed.
    range: {p10: 84%, p90: 96%}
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
  launch: 12.8 us
  overlap: 47.3%
  efficiency:
    tree:
      nic: 95%  # not fitted
    all_to_all:
      scale_up: 86%
  protocols:
    ll:
      step:
        scale_up: 0.1 us  # not fitted
        nic: 1.5 us  # not fitted
      gap: 1 us  # not fitted
      efficiency:
        scale_up: 2.28%
        nic: 2.5%  # not fitted
    ll128:
      step:
        scale_up: 0.658 us
        nic: 5 us  # not fitted
      gap: 1 us  # not fitted
      efficiency:
        scale_up: 39.4%
        nic: 40%  # not fitted
    simple:
      step:
        scale_up: 15.5 us
        nic: 8.5 us  # not fitted
      gap: 3 us  # not fitted
      efficiency:
        scale_up: 74.2%
        nic: 92%  # not fitted
