description: A TPU7x slice, the most nearly cubic 3-D torus of its size, up to 9,216 chips
aliases: [tpu7x, ironwood]
base: tpu-v5p
chip: tpu-v7
scale_up:
  - {name: x, wiring: ring, size: 16, bandwidth: 100 GB/s, latency: 1 us}
  - {name: y, wiring: ring, size: 24, bandwidth: 100 GB/s, latency: 1 us}
  - {name: z, wiring: ring, size: 24, bandwidth: 100 GB/s, latency: 1 us}
nic: {count: 1, bandwidth: 400 Gbps, latency: 15 us}
price_per_node_hour: 48
power_per_node: 3840 W
sources:
  power_per_node:
    basis: assumed
    source: >-
      Four chips at Epoch AI's estimate of 960 W (epoch-research/ai-chip-counts@d1b1bc3, 2026).
      Google gives no figure. The host is left out, so this is low. The range, 1.25 times either
      way, is assumed.
    range: {p10: 3070 W, p90: 4800 W}
  chips_per_node:
    basis: documented
    source: >-
      Google's table of TPU specifications
  scale_up:
    basis: derived
    source: >-
      The bandwidth of a chip in both directions, over its six links (Google's table of TPU
      specifications). The latency is v5p's. The sides of a whole pod are assumed.
  nic:
    basis: documented
    source: >-
      100 Gb/s for each chip (Google's table of TPU specifications).
  price_per_node_hour:
    basis: reported
    source: >-
      On demand, $12 for a chip, by price lists of late 2026, seen second-hand. For one year it is
      $8.40, and for three $5.40.
  nic.latency:
    basis: assumed
    source: >-
      EFA's figure. The range, half to twice that, is assumed.
    range: {p10: 7.5 us, p90: 30 us}
