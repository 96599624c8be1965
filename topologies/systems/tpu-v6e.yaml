description: A TPU v6e slice, the most nearly square 2-D torus of its size, up to 16 × 16
aliases: [v6e, trillium]
base: tpu-v5p
chip: tpu-v6e
scale_up:
  - {name: x, wiring: ring, size: 16, bandwidth: 100 GB/s, latency: 1 us}
  - {name: y, wiring: ring, size: 16, bandwidth: 100 GB/s, latency: 1 us}
nic: {count: 1, bandwidth: 400 Gbps, latency: 15 us}
price_per_node_hour: 10.8
power_per_node: 1520 W
sources:
  power_per_node:
    basis: assumed
    source: >-
      Four chips at Epoch AI's estimate of 380 W (epoch-research/ai-chip-counts@d1b1bc3, 2026).
      Google gives no figure. The host is left out, so this is low. The range, 1.25 times either
      way, is assumed.
    range: {p10: 1220 W, p90: 1900 W}
  chips_per_node:
    basis: assumed
    source: >-
      Hosts of four, as on v5p.
  scale_up:
    basis: derived
    source: >-
      The bandwidth of a chip in both directions, over its four links (Google's table of TPU
      specifications). The latency is v5p's.
  sliced:
    basis: assumed
    source: >-
      Every slice is taken to wrap round on both axes.
  nic:
    basis: documented
    source: >-
      100 Gb/s for each chip (Google's table of TPU specifications).
  price_per_node_hour:
    basis: reported
    source: >-
      On demand, $2.70 for a chip, by price lists of late 2026, seen second-hand.
  nic.latency:
    basis: assumed
    source: >-
      EFA's figure. The range, half to twice that, is assumed.
    range: {p10: 7.5 us, p90: 30 us}
