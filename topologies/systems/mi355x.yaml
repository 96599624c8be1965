description: Eight AMD MI355X in a full mesh
base: mi300x
chip: mi355x
scale_up:
  - {name: infinity_fabric, wiring: full_mesh, size: 8, bandwidth: 76.5 GB/s, latency: 1 us}
price_per_node_hour: 20.72
power_per_node: 21.2 kW
sources:
  power_per_node:
    basis: reported
    source: >-
      2.65 kW for a GPU, all in, so it needs no `pue` or `switching` (SemiAnalysisAI/InferenceX-
      app@77ca49a, April 2026, seen second-hand).
  nic:
    basis: reported
    source: >-
      SemiAnalysisAI/InferenceX-app@77ca49a, seen second-hand
  price_per_node_hour:
    basis: reported
    source: >-
      On demand at Vultr, $2.59 for a GPU, by price lists of late 2026, seen second-hand.
  library:
    basis: assumed
    source: >-
      MI300X's.
  scale_up:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, compute/accelerator and network, seen second-hand. The latency
      is assumed.
