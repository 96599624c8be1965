description: One Trn3 Gen1 node, 16 Trainium3 chips on a switch; nodes talk over EFA
aliases: [trn3.48xlarge]
chip: trainium3
chips: 16
chips_per_node: 16
scale_up:
  - {name: rack, wiring: switch, size: 16, bandwidth: 512 GB/s, latency: 1 us}
nic: {count: 16, bandwidth: 200 Gbps, latency: 15 us}
software: neuron
caveat: >-
  Trn3's links are derived from third-party reports, and its collectives were measured on at most
  four nodes.
sources:
  chips_per_node:
    basis: documented
    source: >-
      AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware
  scale_up:
    basis: derived
    source: >-
      64 active PCIe Gen6 lanes from each chip to the switch (SemiAnalysis on Trainium3 (December
      2025), seen second-hand). The direct link to a chip's neighbour on the board is left out.
      The latency is Trn2's.
  nic:
    basis: derived
    source: >-
      12,800 Gb/s for 64 chips (AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a),
      about-neuron/arch/neuron-hardware).
  nic.latency:
    basis: assumed
    source: >-
      Trn2's figure. The range, half to twice that, is assumed.
    range: {p10: 7.5 us, p90: 30 us}
  tiers:
    basis: assumed
    source: >-
      No oversubscription is published, so the network is taken to be non-blocking.
  library.rules:
    basis: reported
    source: >-
      The algorithms that nccom-test printed (SemiAnalysisAI/InferenceX). Between nodes, Trn2's.
  library:
    basis: fitted
    source: >-
      Each constant that has no source of its own is fitted to collectives on one to four Trn3 Gen1
      nodes (SemiAnalysisAI/InferenceX).
  library.cores_as_ranks:
    basis: documented
    source: Neuron's default (aws-neuron/aws-neuron-sdk@81ce03a).
  library.streamed:
    basis: assumed
    source: The library is taken to cut its data in chunks, which it passes on as they arrive.
  library.channel_share:
    basis: assumed
    source: >-
      Trn2's figure. The range, 1.4 times either way, is assumed.
    range: {p10: 18%, p90: 35%}
  library.efficiency.all_to_all.on_chip:
    basis: assumed
    source: >-
      Trn2's figure. The range, 1.4 times either way, is assumed.
    range: {p10: 34%, p90: 67%}
  library.efficiency.all_to_all.nic:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice what is lost, is
      assumed.
    range: {p10: 60%, p90: 90%}
  library.ring_share:
    basis: assumed
    source: >-
      Trn2's figure. The range, 1.4 times either way, is assumed.
    range: {p10: 12%, p90: 23%}
  library.protocols.dma.step.on_chip:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice that, is assumed.
    range: {p10: 0.5 us, p90: 2 us}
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
  library.floor.kangaring:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice that, is assumed.
    range: {p10: 75 us, p90: 300 us}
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
    - {ops: [all_reduce], max_size: 8 MiB, use: [{on_chip: mesh, scale_up: mesh}]}
    - ops: [reduce_scatter, all_gather]
      max_size: 16 MiB
      use: [{on_chip: mesh, scale_up: mesh}]
    - {use: [kangaring]}
  # `ultrasim calibrate` writes the rest of this file.
  launch: 3.21 us
  overlap: 24.5%
  channel_share: 25.1%  # not fitted
  efficiency:
    mesh:
      scale_up: 71.2%
    all_to_all:
      on_chip: 48.1%  # not fitted
      scale_up: 38.6%
      nic: 80%  # not fitted
  protocols:
    dma:
      step:
        on_chip: 1 us  # not fitted
        scale_up: 4.24 us
        nic: 2 us  # not fitted
      gap: 1 us  # not fitted
      efficiency:
        on_chip: 90%  # not fitted
        scale_up: 88.7%
        nic: 82.7%
  floor:
    kangaring: 150 us  # not fitted
  ring_share: 16.2%  # not fitted
