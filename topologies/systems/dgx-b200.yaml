description: DGX B200, eight B200s with 8 × 400 Gb/s of InfiniBand
base: dgx-h100
chip: b200
scale_up:
  - {name: nvlink, wiring: switch, size: 8, bandwidth: 900 GB/s, latency: 0.5 us, reduces: true}
power_per_node: 17.36 kW
price_per_node_hour: 98.84
caveat: >-
  No measurement of this system's collectives was fitted; it borrows DGX H100's constants, and
  GB200's for sums in the switch.
sources:
  price_per_node_hour:
    basis: assumed
    source: >-
      The Capacity Block price of p6-b200, which has the same GPUs, in October 2026. The range, 1.33
      times either way, is as wide as the gap between P5's prices on demand and in Capacity Blocks.
    range: {p10: 74.3, p90: 131}
  power_per_node:
    basis: reported
    source: >-
      2.17 kW for a GPU, all in, so it needs no `pue` or `switching` (SemiAnalysisAI/InferenceX-
      app@77ca49a, April 2026, seen second-hand).
  scale_up:
    basis: reported
    source: >-
      18 NVLinks of 50 GB/s each way (stas00/ml-engineering@744d01e, compute/accelerator and
      network). The latency is H100's.
  library:
    basis: assumed
    source: The constants that were fitted to DGX H100.
  library.efficiency.in_switch.scale_up:
    basis: assumed
    source: >-
      GB200's, which has the same NVLink and switch. The range, 1.4 times either way, is assumed.
    range: {p10: 45%, p90: 88%}
  library.protocols.simple.efficiency.scale_up:
    basis: assumed
    source: >-
      As fitted to DGX H100. The range, half to twice what is lost, is assumed.
    range: {p10: 55%, p90: 89%}
# `ultrasim calibrate` writes the rest of this file.
library:
  efficiency:
    in_switch:
      scale_up: 63%  # not fitted
