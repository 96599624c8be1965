description: The Trn3 Gen2 UltraServer, 144 Trainium3 chips in two switched racks of 18 sleds
base: trn3-ultraserver
chips: 144
chips_per_node: 4
scale_up:
  - {name: sled, wiring: switch, size: 4, bandwidth: 256 GB/s, latency: 1 us}
  - {name: rack, wiring: switch, size: 18, bandwidth: 320 GB/s, latency: 1 us}
  - {name: cross_rack, wiring: ring, size: 2, bandwidth: 128 GB/s, latency: 1 us}
nic: {count: 4, bandwidth: 200 Gbps, latency: 15 us}
caveat: >-
  Nothing of Gen2 has been measured: its collectives borrow Gen1's constants, and a third party
  gives its sled and its rack 512 GB/s each.
sources:
  chips_per_node:
    basis: assumed
    source: >-
      A node is taken to be a sled of four chips.
  scale_up:
    basis: derived
    source: >-
      AWS's 256, 320 and 128 GB/s (AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a),
      about-neuron/arch/neuron-hardware), read as one direction, since eleven PCIe Gen6 x8 links
      carry 704 GB/s each way. The rack's switch is taken to join the like-numbered chips of its
      sleds. The latency is Trn2's.
  nic:
    basis: derived
    source: >-
      28,800 Gb/s for 144 chips (AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a),
      about-neuron/arch/neuron-hardware).
  library.rules:
    basis: assumed
    source: >-
      Gen1's.
  nic.latency:
    basis: assumed
    source: >-
      Trn2's figure. The range, half to twice that, is assumed.
    range: {p10: 7.5 us, p90: 30 us}
  library:
    basis: assumed
    source: The constants that were fitted to Gen1.
  library.protocols.dma.efficiency.scale_up:
    basis: assumed
    source: >-
      As fitted to Gen1. The range, half to twice what is lost, is assumed.
    range: {p10: 77%, p90: 94%}
