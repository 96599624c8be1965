description: The Trn2 UltraServer, four Trn2 nodes whose 64 chips form a 4 × 4 × 4 torus
aliases: [trn2u.48xlarge, trn2u]
base: trn2
chips: 64
scale_up:
  - {name: x, wiring: ring, size: 4, bandwidth: 128 GB/s, latency: 1 us}
  - {name: y, wiring: ring, size: 4, bandwidth: 128 GB/s, latency: 1 us}
  - {name: z, wiring: ring, size: 4, bandwidth: 64 GB/s, latency: 1 us}
sources:
  scale_up:
    basis: derived
    source: >-
      1,024 GB/s a chip inside a node is four links in both directions, and 256 GB/s between nodes
      is two (AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a),
      about-neuron/arch/neuron-hardware). The hop latency is the low end of AWS's 1 to 2 µs.
  price_per_node_hour:
    basis: assumed
    source: >-
      No UltraServer price is published, so this is Trn2's (Capacity Block price,
      aws.amazon.com/ec2/capacityblocks/pricing as of 2026-10-04). The range, 1.33 times either way,
      is as wide as the gap between P5's prices on demand and in Capacity Blocks.
    range: {p10: 26.9, p90: 47.6}
