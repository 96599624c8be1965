description: GB200 NVL72, a rack of 72 GPUs on one switch, in nodes of four with 400 Gb/s a GPU
base: dgx-b200
chip: gb200
chips: 72
chips_per_node: 4
scale_up:
  - {name: nvlink, wiring: switch, size: 72, bandwidth: 900 GB/s, latency: 0.5 us, reduces: true}
nic: {count: 4, bandwidth: 400 Gbps, latency: 2.5 us}
caveat: >-
  This system's collectives borrow DGX H100's constants, and are too fast. Large all-reduces take
  1.2 to 1.7 times as long on one or two real GB200 racks, and 2.5 to 4.5 times on twenty
  (coreweave/nccl-tests@cb86553).
sources:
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
      DGX H100's.
