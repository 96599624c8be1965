description: Inf2, 12 Inferentia2 chips on a ring; it has no collectives between nodes
aliases: [inf2.48xlarge]
chip: inferentia2
chips: 12
chips_per_node: 12
scale_up:
  - {name: x, wiring: ring, size: 12, bandwidth: 48 GB/s, latency: 1 us}
software: neuron
price_per_node_hour: 12.98
caveat: >-
  Inf2's collectives were measured only between the two cores of one chip.
sources:
  chips_per_node:
    basis: documented
    source: >-
      AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware
  scale_up:
    basis: derived
    source: >-
      192 GB/s a chip, read as two links in both directions (AWS Neuron SDK
      (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware). The hop latency is
      the low end of AWS's 1 to 2 µs.
  price_per_node_hour:
    basis: reported
    source: >-
      On demand, from third-party price tables.
  library.rules:
    basis: assumed
    source: >-
      The fastest of Neuron's algorithms, for which no thresholds on Inf2 are published.
  library:
    basis: fitted
    source: >-
      Each constant that has no source of its own is fitted to all-reduces on one Inferentia2 chip
      (pantheongpu/pantheonneuron) and on two Trn1 nodes, which have the same cores and links.
  library.cores_as_ranks:
    basis: documented
    source: Neuron's default (aws-neuron/aws-neuron-sdk@81ce03a).
  library.streamed:
    basis: assumed
    source: The library is taken to cut its data in chunks, which it passes on as they arrive.
  library.launch:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice that, is assumed.
    range: {p10: 2.5 us, p90: 10 us}
  library.overlap:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, 1.4 times either way, is assumed.
    range: {p10: 36%, p90: 70%}
  library.efficiency.mesh.scale_up:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice what is lost, is
      assumed.
    range: {p10: 40%, p90: 85%}
  library.efficiency.all_to_all.on_chip:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, 1.4 times either way, is assumed.
    range: {p10: 39%, p90: 77%}
  library.efficiency.all_to_all.scale_up:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, 1.4 times either way, is assumed.
    range: {p10: 39%, p90: 77%}
  library.efficiency.all_to_all.nic:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice what is lost, is
      assumed.
    range: {p10: 60%, p90: 90%}
  library.protocols.dma.step.on_chip:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice that, is assumed.
    range: {p10: 0.5 us, p90: 2 us}
  library.protocols.dma.step.scale_up:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice that, is assumed.
    range: {p10: 0.5 us, p90: 2 us}
  library.protocols.dma.step.nic:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice that, is assumed.
    range: {p10: 1 us, p90: 4 us}
  library.protocols.dma.efficiency.on_chip:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice what is lost, is
      assumed.
    range: {p10: 80%, p90: 95%}
  library.protocols.dma.efficiency.scale_up:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice what is lost, is
      assumed.
    range: {p10: 50%, p90: 88%}
library:
  streamed: true
  cores_as_ranks: 2
  rules:
    - {ops: [all_to_all], use: [mesh]}
    - {spans: [chip], use: [mesh]}
    - use:
        - {on_chip: mesh, scale_up: mesh}
        - {on_chip: mesh, scale_up: halving_doubling}
        - multi_ring
  # `ultrasim calibrate` writes the rest of this file.
  launch: 5 us  # not fitted
  overlap: 50%  # not fitted
  channel_share: 20.7%
  efficiency:
    mesh:
      scale_up: 70%  # not fitted
    all_to_all:
      on_chip: 55%  # not fitted
      scale_up: 55%  # not fitted
      nic: 80%  # not fitted
  protocols:
    dma:
      step:
        on_chip: 1 us  # not fitted
        scale_up: 1 us  # not fitted
        nic: 2 us  # not fitted
      gap: 9.96 us
      efficiency:
        on_chip: 90%  # not fitted
        scale_up: 75%  # not fitted
        nic: 44.9%
