description: Inf1, 16 Inferentia chips whose links are meant for pipelining
aliases: [inf1.24xlarge]
chip: inferentia
chips: 16
chips_per_node: 16
scale_up:
  - {name: x, wiring: ring, size: 16, bandwidth: 8 GiB/s, latency: 1 us}
nic: {count: 1, bandwidth: 100 Gbps, latency: 15 us}
software: neuron
price_per_node_hour: 4.721
caveat: >-
  No measurement of this system is at hand, so its collective times are unvalidated.
sources:
  chips_per_node:
    basis: documented
    source: >-
      AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware
  scale_up:
    basis: assumed
    source: >-
      AWS gives 32 GiB/s a chip, with no wiring or direction (AWS Neuron SDK
      (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware). It is read as
      Inf2's figure is: two links in both directions.
  nic:
    basis: documented
    source: >-
      AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware
  nic.latency:
    basis: assumed
    source: >-
      Trn2's figure. The range, half to twice that, is assumed.
    range: {p10: 7.5 us, p90: 30 us}
  price_per_node_hour:
    basis: reported
    source: >-
      On demand, from third-party price tables.
  library:
    basis: assumed
    source: >-
      No collectives on Inf1 are published, so they run at the full rate of the wires.
  scale_up.x.bandwidth:
    basis: assumed
    source: >-
      AWS's 32 GiB/s a chip may count one direction or both. The range, half to twice that, is
      assumed.
    range: {p10: 4 GiB/s, p90: 16 GiB/s}
