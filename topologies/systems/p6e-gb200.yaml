description: The P6e-GB200 UltraServer, 72 GPUs on one switch, in nodes of four with 1,600 Gb/s of EFA
aliases: [u-p6e-gb200x72]
base: p6-b200
chip: gb200
chips: 72
chips_per_node: 4
scale_up:
  - {name: nvlink, wiring: switch, size: 72, bandwidth: 900 GB/s, latency: 0.5 us, reduces: true}
nic: {count: 4, bandwidth: 400 Gbps, latency: 18 us}
price_per_node_hour: 42.328
power_per_node: 8.4 kW
caveat: >-
  No measurement of this system's collectives was fitted; it borrows P5's constants, and GB200's
  for large all-reduces.
sources:
  power_per_node:
    basis: reported
    source: >-
      2.10 kW for a GPU, all in, so it needs no `pue` or `switching` (SemiAnalysisAI/InferenceX-
      app@77ca49a, April 2026, seen second-hand).
  nic:
    basis: reported
    source: >-
      28,800 Gb/s for 72 GPUs, seen second-hand. One NIC for each GPU is assumed.
  price_per_node_hour:
    basis: derived
    source: >-
      An eighteenth of the UltraServer's Capacity Block price of 761.904,
      aws.amazon.com/ec2/capacityblocks/pricing as of 2026-10-04
  chips_per_node:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, network
  scale_up:
    basis: reported
    source: >-
      One switch over 72 GPUs, at 900 GB/s each way (stas00/ml-engineering@744d01e,
      compute/accelerator and network). The latency is H100's.
  nic.latency:
    basis: assumed
    source: >-
      P5en's. The range, half to twice that, is assumed.
    range: {p10: 9 us, p90: 36 us}
  library.max_egress:
    basis: assumed
    source: >-
      That of gb200-nvl72, which was measured on another network. The range, half to twice that, is
      assumed.
    range: {p10: 210 GB/s, p90: 838 GB/s}
  library.efficiency.in_switch.scale_up:
    basis: assumed
    source: >-
      That of gb200-nvl72, which was measured on another network. The range, 1.4 times either way,
      is assumed.
    range: {p10: 45%, p90: 88%}
  library.startup.in_switch:
    basis: assumed
    source: >-
      That of gb200-nvl72, which was measured on another network. The range, half to twice that, is
      assumed.
    range: {p10: 280 us, p90: 1100 us}
  library.protocols.simple.tree_step:
    basis: assumed
    source: >-
      That of gb200-nvl72, which was measured on another network. The range, half to twice that, is
      assumed.
    range: {p10: 160 us, p90: 650 us}
  library.protocols.ll128.tree_step:
    basis: assumed
    source: That of gb200-nvl72, which was measured on another network.
# `ultrasim calibrate` writes the rest of this file.
library:
  max_egress: 419 GB/s  # not fitted
  protocols:
    ll128:
      tree_step: 400 us  # not fitted
    simple:
      tree_step: 323 us  # not fitted
  startup:
    in_switch: 564 us  # not fitted
  efficiency:
    in_switch:
      scale_up: 63%  # not fitted
