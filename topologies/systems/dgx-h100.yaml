description: DGX H100, eight H100s with 8 × 400 Gb/s of InfiniBand
chip: h100
chips: 8
chips_per_node: 8
scale_up:
  - {name: nvlink, wiring: switch, size: 8, bandwidth: 450 GB/s, latency: 0.5 us, reduces: true}
nic: {count: 8, bandwidth: 400 Gbps, latency: 2.5 us}
power_per_node: 13.84 kW
price_per_node_hour: 41.528
software: nemo
caveat: >-
  This system's all-reduces were fitted on at most two nodes, and its large all-to-alls on four.
sources:
  price_per_node_hour:
    basis: assumed
    source: >-
      The Capacity Block price of p5, which has the same GPUs, in October 2026. The range, 1.33
      times either way, is as wide as the gap between P5's prices on demand and in Capacity Blocks.
    range: {p10: 31.2, p90: 55.2}
  power_per_node:
    basis: reported
    source: >-
      1.73 kW for a GPU, all in, so it needs no `pue` or `switching` (SemiAnalysisAI/InferenceX-
      app@77ca49a, April 2026, seen second-hand).
  chips_per_node:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, compute/accelerator and network
  scale_up:
    basis: reported
    source: >-
      18 NVLinks of 25 GB/s each way (stas00/ml-engineering@744d01e, compute/accelerator and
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
      (ai-dynamo/aiconfigurator, and P5's from aws-samples/awsome-distributed-training),
      all-reduces on two (dstackai/dstack) and all-to-alls on up to sixteen (ppl-ai/pplx-kernels).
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
  library.protocols.simple.step.nic:
    basis: assumed
    source: >-
      NCCL's own figure (NVIDIA/nccl@5067397, src/graph/tuning.cc). Two nodes cannot show it. The
      range, half to twice that, is assumed.
    range: {p10: 4.2 us, p90: 17 us}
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
  library.protocols.simple.efficiency.nic:
    basis: assumed
    source: >-
      All-reduces on two nodes are bound by NVLink, and too few large all-to-alls are published to
      fit it. One on four nodes agrees (ppl-ai/pplx-kernels). The range, half to twice what is lost,
      is assumed.
    range: {p10: 84%, p90: 96%}
library:
  pipelined: true
  streamed: true
  rules:
    - {ops: [all_to_all], use: [mesh]}
    - {ops: [all_reduce], spans: [domain], use: [multi_ring, in_switch]}
    - ops: [all_reduce]
      use:
        - multi_ring
        - {scale_up: multi_ring, nic: tree}
        - {scale_up: in_switch, nic: tree}
    - {use: [multi_ring]}
  # `ultrasim calibrate` writes the rest of this file.
  launch: 8.63 us
  overlap: 47.3%
  efficiency:
    tree:
      nic: 95%  # not fitted
    all_to_all:
      scale_up: 88.4%
    in_switch:
      scale_up: 75.3%
  protocols:
    ll:
      step:
        scale_up: 0.118 us
        nic: 5.16 us
      gap: 1.26 us
      efficiency:
        scale_up: 28.5%
        nic: 2.31%
    ll128:
      step:
        scale_up: 1.76 us
        nic: 5.27 us
      gap: 1 us  # not fitted
      efficiency:
        scale_up: 58.6%
        nic: 38%
      tree_step: 19.4 us
    simple:
      step:
        scale_up: 10 us
        nic: 8.5 us  # not fitted
      gap: 3 us  # not fitted
      efficiency:
        scale_up: 77.3%
        nic: 92%  # not fitted
      tree_step: 69.9 us
  startup:
    in_switch: 36.9 us
