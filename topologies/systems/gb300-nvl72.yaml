description: GB300 NVL72, which is GB200 NVL72 with more memory and 800 Gb/s a GPU
base: gb200-nvl72
chip: gb300
nic: {count: 4, bandwidth: 800 Gbps, latency: 2.5 us}
power_per_node: 7.5 kW
price_per_node_hour: 72
caveat: >-
  No measurement of this system's collectives was fitted; it borrows GB200's constants.
sources:
  price_per_node_hour:
    basis: reported
    source: >-
      On demand at Oracle, $18 for a GPU, by price lists of late 2026, seen second-hand.
  power_per_node:
    basis: derived
    source: >-
      An eighteenth of the rack's budget of 135 kW (stas00/ml-engineering@744d01e, seen
      second-hand).
  nic:
    basis: reported
    source: >-
      ai-dynamo/aiconfigurator@095f58a, systems
  nic.latency:
    basis: assumed
    source: >-
      DGX H100's. The range, half to twice that, is assumed.
    range: {p10: 1.2 us, p90: 5 us}
  library.max_egress:
    basis: assumed
    source: >-
      GB200's. With NICs twice as fast it may be higher. The range, half to twice that, is assumed.
    range: {p10: 210 GB/s, p90: 838 GB/s}
  library.efficiency.in_switch.scale_up:
    basis: assumed
    source: >-
      GB200's. The range, 1.4 times either way, is assumed.
    range: {p10: 45%, p90: 88%}
  library.startup.in_switch:
    basis: assumed
    source: >-
      GB200's. The range, half to twice that, is assumed.
    range: {p10: 280 us, p90: 1100 us}
  library.protocols.simple.tree_step:
    basis: assumed
    source: >-
      GB200's. The range, half to twice that, is assumed.
    range: {p10: 160 us, p90: 650 us}
  library.protocols.ll128.tree_step:
    basis: assumed
    source: GB200's.
