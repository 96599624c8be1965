description: Trn1, 16 Trainium1 chips on a 4 × 4 torus with 800 Gb/s of EFA
aliases: [trn1.32xlarge]
chip: trainium1
chips: 16
chips_per_node: 16
scale_up:
  - {name: x, wiring: ring, size: 4, bandwidth: 48 GB/s, latency: 1 us}
  - {name: y, wiring: ring, size: 4, bandwidth: 48 GB/s, latency: 1 us}
nic: {count: 8, bandwidth: 100 Gbps, latency: 15 us}
software: neuron
price_per_node_hour: 21.50
caveat: >-
  Trn1's collectives are fitted to one run on two nodes from 2023; later Neuron releases are
  faster.
sources:
  chips_per_node:
    basis: documented
    source: >-
      AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware
  scale_up:
    basis: derived
    source: >-
      384 GB/s a chip, read as four links in both directions (AWS Neuron SDK
      (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware). If the 768 that AWS
      also prints is that total, a link has 96 GB/s. The hop latency is the low end of AWS's 1 to
      2 µs.
  nic:
    basis: documented
    source: >-
      AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware
  nic.latency:
    basis: assumed
    source: >-
      Trn2's figure. Two Trn1 nodes all-reduce 64 KiB in 44 µs. The range, half to twice that, is
      assumed.
    range: {p10: 7.5 us, p90: 30 us}
  tiers:
    basis: documented
    source: >-
      Trn1 UltraClusters are non-blocking (AWS Machine Learning Blog, Scaling LLM training with
      Trn1 UltraClusters).
  price_per_node_hour:
    basis: reported
    source: >-
      On demand, from third-party price tables. A Capacity Block costs 9.532.
  library.rules:
    basis: assumed
    source: >-
      The fastest of Neuron's algorithms, for which no thresholds on Trn1 are published; only Trn1
      runs one ring across nodes, and only for large calls, which are taken to start at Trn2's 56 MB
      (AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a),
      neuron-runtime/explore/intranode-collective-comm.rst and internode-collective-comm.rst).
  library:
    basis: fitted
    source: >-
      Each constant that has no source of its own is fitted to all-reduces on two Trn1 nodes
      (aws-neuron/aws-neuron-sdk, 2023, slower to start than later releases) and on one Inferentia2
      chip (pantheongpu/pantheonneuron).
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
    # Neuron keeps the mesh, which suffers incast, for small calls. These limits are assumed.
    - {spans: [network], max_size: 1 MB, max_ranks: 64, use: [mesh, halving_doubling, ring]}
    - {spans: [network], use: [halving_doubling, ring]}
    # One ring over all ranks is only for large calls.
    - {spans: [both], max_size: 56 MB, use: [hierarchical]}
    - {spans: [both], max_ranks: 64, use: [multi_ring]}
    - {spans: [both], use: [hierarchical, multi_ring]}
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
