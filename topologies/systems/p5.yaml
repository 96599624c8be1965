description: P5, eight H100s with 3,200 Gb/s of EFA
aliases: [p5.48xlarge]
chip: h100
chips: 8
chips_per_node: 8
scale_up:
  - {name: nvlink, wiring: switch, size: 8, bandwidth: 450 GB/s, latency: 0.5 us, reduces: true}
nic: {count: 32, bandwidth: 100 Gbps, latency: 20 us}
software: nemo
price_per_node_hour: 41.528
sources:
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
      Capacity Block price, aws.amazon.com/ec2/capacityblocks/pricing as of 2026-10-04
  library.protocols:
    basis: fitted
    source: >-
      With the library's other constants, to all-reduces on one and two nodes
      (aws-samples/awsome-distributed-training) and collectives on one DGX H100
      (ai-dynamo/aiconfigurator).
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
  launch: 6.6 us
  startup: {in_switch: 25 us}
  efficiency: {tree: 90%, all_to_all: 90%, in_switch: 80%}
  protocols:
    ll:
      step: {scale_up: 0.1 us, nic: 1.5 us}
      gap: 1 us
      efficiency: {scale_up: 25%, nic: 25%}
    ll128:
      step: {scale_up: 1.4 us, nic: 5 us}
      gap: 1 us
      efficiency: {scale_up: 70%, nic: 70%}
    simple:
      step: {scale_up: 2.9 us, nic: 8.5 us}
      gap: 3 us
      efficiency: {scale_up: 80%, nic: 92%}
