description: GB200 NVL72, a rack of 72 GPUs on one switch, in nodes of four with 400 Gb/s a GPU
base: dgx-b200
chip: gb200
chips: 72
chips_per_node: 4
scale_up:
  - {name: nvlink, wiring: switch, size: 72, bandwidth: 900 GB/s, latency: 0.5 us, reduces: true}
nic: {count: 4, bandwidth: 400 Gbps, latency: 2.5 us}
power_per_node: 8.4 kW
price_per_node_hour: 42.328
caveat: >-
  GB200's collectives were measured only as all-reduces from 512 MiB up on whole racks; smaller
  calls and other ops borrow DGX H100's constants.
sources:
  price_per_node_hour:
    basis: assumed
    source: >-
      The Capacity Block price of p6e-gb200, which has the same GPUs, in October 2026. The range,
      1.33 times either way, is as wide as the gap between P5's prices on demand and in Capacity
      Blocks.
    range: {p10: 31.8, p90: 56.3}
  power_per_node:
    basis: reported
    source: >-
      2.10 kW for a GPU, all in, so it needs no `pue` or `switching` (SemiAnalysisAI/InferenceX-
      app@77ca49a, April 2026, seen second-hand).
  chips_per_node:
    basis: reported
    source: >-
      ai-dynamo/aiconfigurator@095f58a, systems
  nic:
    basis: reported
    source: >-
      ai-dynamo/aiconfigurator@095f58a, systems
  scale_up:
    basis: reported
    source: >-
      One switch over 72 GPUs, at 900 GB/s each way (stas00/ml-engineering@744d01e,
      compute/accelerator and network). The latency is H100's.
  nic.latency:
    basis: assumed
    source: >-
      DGX H100's. The range, half to twice that, is assumed.
    range: {p10: 1.2 us, p90: 5 us}
  library.max_egress:
    basis: fitted
    source: To all-reduces on 1, 2 and 20 racks (coreweave/nccl-tests@cb86553).
  library.efficiency.in_switch.scale_up:
    basis: fitted
    source: To all-reduces on 1, 2 and 20 racks (coreweave/nccl-tests@cb86553).
  library.startup.in_switch:
    basis: fitted
    source: To all-reduces on 1, 2 and 20 racks (coreweave/nccl-tests@cb86553).
  library.protocols.simple.tree_step:
    basis: fitted
    source: To all-reduces on 1, 2 and 20 racks (coreweave/nccl-tests@cb86553).
  library.protocols.ll128.tree_step:
    basis: assumed
    source: >-
      Long enough that no large tree takes this protocol, as the times on twenty racks require.
# `ultrasim calibrate` writes the rest of this file.
library:
  max_egress: 419 GB/s
  protocols:
    ll128:
      tree_step: 400 us  # not fitted
    simple:
      tree_step: 323 us
  startup:
    in_switch: 564 us
  efficiency:
    in_switch:
      scale_up: 63%
