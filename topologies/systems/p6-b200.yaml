description: P6-B200, eight B200s with 3,200 Gb/s of EFA
aliases: [p6-b200.48xlarge]
base: p5en
chip: b200
scale_up:
  - {name: nvlink, wiring: switch, size: 8, bandwidth: 900 GB/s, latency: 0.5 us, reduces: true}
nic: {count: 8, bandwidth: 400 Gbps, latency: 18 us}
price_per_node_hour: 98.84
power_per_node: 17.36 kW
caveat: >-
  No measurement of this system's collectives was fitted; it borrows P5's constants, and GB200's
  for sums in the switch.
sources:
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
  nic.latency:
    basis: assumed
    source: >-
      P5en's. The range, half to twice that, is assumed.
    range: {p10: 9 us, p90: 36 us}
  price_per_node_hour:
    basis: documented
    source: >-
      Capacity Block price, aws.amazon.com/ec2/capacityblocks/pricing as of 2026-10-04. On demand it
      is 113.933, by price lists of late 2026, seen second-hand.
  nic:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, network
  library:
    basis: assumed
    source: The constants that were fitted to P5.
  library.efficiency.in_switch.scale_up:
    basis: assumed
    source: >-
      GB200's, which has the same NVLink and switch. The range, 1.4 times either way, is assumed.
    range: {p10: 45%, p90: 88%}
  library.protocols.simple.efficiency.scale_up:
    basis: assumed
    source: >-
      As fitted to P5. The range, half to twice what is lost, is assumed.
    range: {p10: 56%, p90: 89%}
# `ultrasim calibrate` writes the rest of this file.
library:
  efficiency:
    in_switch:
      scale_up: 63%  # not fitted
