description: P5, eight H100s with 3,200 Gb/s of EFA
aliases: [p5.48xlarge]
chip: h100
chips: 8
chips_per_node: 8
scale_up:
  - {name: nvlink, wiring: switch, size: 8, bandwidth: 450 GB/s, latency: 0.5 us, reduces: true}
nic: {count: 32, bandwidth: 100 Gbps, latency: 20 us}
power_per_node: 13.84 kW
software: nemo
price_per_node_hour: 41.528
caveat: >-
  P5's collectives were measured on at most two nodes; P5e and P5en borrow them.
sources:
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
    basis: documented
    source: >-
      The tuner's figure (aws/aws-ofi-nccl@2daf7d3, src/tuner/nccl_ofi_model.cpp).
  price_per_node_hour:
    basis: documented
    source: >-
      Capacity Block price, aws.amazon.com/ec2/capacityblocks/pricing as of 2026-10-04. On demand it
      is 55.04, second-hand.
  library:
    basis: fitted
    source: >-
      Each constant that has no source of its own is fitted to all-reduces on one and two nodes
      (aws-samples/awsome-distributed-training) and collectives on one DGX H100
      (ai-dynamo/aiconfigurator, ppl-ai/pplx-kernels).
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
  library.protocols.ll.gap:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice that, is assumed.
    range: {p10: 0.5 us, p90: 2 us}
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
      Two nodes are bound by NVLink, so their runs say nothing of the NICs' bandwidth. The range,
      half to twice what is lost, is assumed.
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
  launch: 8.52 us
  overlap: 56.6%
  efficiency:
    tree:
      nic: 95%  # not fitted
    all_to_all:
      scale_up: 88.4%
    in_switch:
      scale_up: 74.9%
  protocols:
    ll:
      step:
        scale_up: 0.129 us
        nic: 10.2 us
      gap: 1 us  # not fitted
      efficiency:
        scale_up: 27.8%
        nic: 0.659%
    ll128:
      step:
        scale_up: 2.8 us
        nic: 18.2 us
      gap: 1 us  # not fitted
      efficiency:
        scale_up: 62.7%
        nic: 24.3%
    simple:
      step:
        scale_up: 14.4 us
        nic: 123 us
      gap: 3 us  # not fitted
      efficiency:
        scale_up: 78%
        nic: 92%  # not fitted
  startup:
    in_switch: 32.3 us
