description: Trn2, 16 Trainium2 chips on a 4 × 4 torus with 3,200 Gb/s of EFA
aliases: [trn2.48xlarge]
chip: trainium2
chips: 16
chips_per_node: 16
scale_up:
  - {name: x, wiring: ring, size: 4, bandwidth: 128 GB/s, latency: 1 us}
  - {name: y, wiring: ring, size: 4, bandwidth: 128 GB/s, latency: 1 us}
nic: {count: 16, bandwidth: 200 Gbps, latency: 15 us}
software: neuron
price_per_node_hour: 35.7608
power_per_node: 12 kW
caveat: >-
  Trn2's collectives were measured only inside one node; times between nodes are extrapolated.
sources:
  chips_per_node:
    basis: documented
    source: >-
      AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware
  scale_up:
    basis: derived
    source: >-
      1,024 GB/s a chip is four links in both directions (AWS Neuron SDK
      (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware); a link is 32 PCIe
      Gen5 lanes. The hop latency is the low end of AWS's 1 to 2 µs.
  nic:
    basis: documented
    source: >-
      AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a),
      neuron-runtime/explore/intranode-collective-comm.rst and internode-collective-comm.rst
  tiers:
    basis: assumed
    source: >-
      No oversubscription is published, so the network is taken to be non-blocking.
  price_per_node_hour:
    basis: documented
    source: >-
      Capacity Block price, aws.amazon.com/ec2/capacityblocks/pricing as of 2026-10-04
  power_per_node:
    basis: reported
    source: >-
      A quarter of an UltraServer's 48 kW (SemiAnalysis on Trainium2 (December 2024), seen
      second-hand).
  library.rules:
    basis: documented
    source: >-
      AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a),
      neuron-runtime/explore/intranode-collective-comm.rst and internode-collective-comm.rst. It
      gives no thresholds between nodes, so those are assumed.
  library:
    basis: fitted
    source: >-
      Each constant that has no source of its own is fitted to collectives on one Trainium2 chip
      and on one Trn2 node (tonyhuangai2026/trn2-bench, davidshtian/xpu-perf).
  library.cores_as_ranks:
    basis: documented
    source: Neuron's default (aws-neuron/aws-neuron-sdk@81ce03a).
  library.streamed:
    basis: assumed
    source: The library is taken to cut its data in chunks, which it passes on as they arrive.
  library.overlap:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, 1.4 times either way, is assumed.
    range: {p10: 36%, p90: 70%}
  library.efficiency.all_to_all.nic:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice what is lost, is
      assumed.
    range: {p10: 60%, p90: 90%}
  library.ring_share:
    basis: assumed
    source: >-
      Read from the two all-reduces from 512 MiB up inside one chip (tonyhuangai2026/trn2-bench),
      which are slower than smaller ones. That they run on a ring, from 256 MiB, and that other ops
      do so too, is assumed. The range, 1.4 times either way, is assumed.
    range: {p10: 12%, p90: 23%}
  library.protocols.dma.step.nic:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice that, is assumed.
    range: {p10: 1 us, p90: 4 us}
  library.protocols.dma.gap:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice that, is assumed.
    range: {p10: 0.5 us, p90: 2 us}
  library.protocols.dma.efficiency.on_chip:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice what is lost, is
      assumed.
    range: {p10: 80%, p90: 95%}
  library.protocols.dma.efficiency.nic:
    basis: assumed
    source: >-
      Nothing timed on the device is published between Trn2 nodes. Two Trn3 nodes, on the same NICs,
      reach 84% (SemiAnalysisAI/InferenceX). The range, half to twice what is lost, is assumed.
    range: {p10: 68%, p90: 92%}
library:
  streamed: true
  cores_as_ranks: 4
  rules:
    - {ops: [all_to_all], use: [mesh]}
    - {spans: [chip], max_size: 256 MiB, use: [mesh]}
    - {spans: [chip], use: [ring]}
    # Neuron keeps the mesh, which suffers incast, for small calls. These limits are assumed.
    - {spans: [network], max_size: 1 MB, max_ranks: 64, use: [mesh, halving_doubling, ring]}
    - {spans: [network], use: [halving_doubling, ring]}
    - {spans: [both], use: [hierarchical]}
    - {max_size: 1 MB, use: [{on_chip: mesh, scale_up: mesh}]}
    # Its rounds inside the chip stream into those between chips.
    - {max_size: 56 MB, use: [halving_doubling]}
    - {use: [kangaring]}
  # `ultrasim calibrate` writes the rest of this file.
  launch: 4.45 us
  overlap: 50%  # not fitted
  channel_share: 25.1%
  efficiency:
    mesh:
      scale_up: 75.8%
    all_to_all:
      on_chip: 48.1%
      scale_up: 62.2%
      nic: 80%  # not fitted
    reduce_scatter:
      scale_up: 74.4%
    all_reduce:
      scale_up: 87.3%
  protocols:
    dma:
      step:
        on_chip: 2.02 us
        scale_up: 3.82 us
        nic: 2 us  # not fitted
      gap: 1 us  # not fitted
      efficiency:
        on_chip: 90%  # not fitted
        scale_up: 72%
        nic: 84%  # not fitted
  floor:
    kangaring: 375 us
  ring_share: 16.2%  # not fitted
