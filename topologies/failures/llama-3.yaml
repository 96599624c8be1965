description: Llama 3 405B's 419 interruptions in 54 days, measured on 16,384 H100 GPUs, not on Trainium.
aliases: [llama3, llama-3-405b]
# Each line ends with its published count. A software fault is a crash of a node that needs no
# repair, so that it grows with the job.
failures:
  - {name: faulty_gpu, component: chip, mtbf: 143_471 h, repair: 20 h}  # 148
  - {name: hbm, component: chip, mtbf: 294_912 h, repair: 20 h}  # 72
  - {name: software_bug, component: node, mtbf: 49_152 h}  # 54
  - {name: network, component: node, mtbf: 75_835 h, repair: 20 h}  # 35
  - {name: host_maintenance, component: node, mtbf: 82_944 h, repair: 20 h}  # 32
  - {name: sram, component: chip, mtbf: 1_117_561 h, repair: 20 h}  # 19
  - {name: gpu_processor, component: chip, mtbf: 1_249_039 h, repair: 20 h}  # 17
  - {name: nic, component: node, mtbf: 379_173 h, repair: 20 h}  # 7
  - {name: collective_timeout, component: node, mtbf: 379_173 h}  # 7
  - {name: silent_corruption, component: chip, mtbf: 3_538_944 h, repair: 20 h, found_after: 1 h}  # 6
  - {name: thermal, component: chip, mtbf: 3_538_944 h, repair: 20 h}  # 6
  - {name: ssd, component: node, mtbf: 884_736 h, repair: 20 h}  # 3
  - {name: power_supply, component: node, mtbf: 884_736 h, repair: 20 h}  # 3
  - {name: chassis, component: node, mtbf: 1_327_104 h, repair: 20 h}  # 2
  - {name: io_board, component: node, mtbf: 1_327_104 h, repair: 20 h}  # 2
  - {name: dependency, component: node, mtbf: 1_327_104 h}  # 2
  - {name: cpu, component: node, mtbf: 1_327_104 h, repair: 20 h}  # 2
  - {name: host_memory, component: node, mtbf: 1_327_104 h, repair: 20 h}  # 2
sources:
  failures:
    basis: derived
    source: >-
      The Llama 3 Herd of Models (arXiv 2407.21783), section 3.3.4 and Table 5. Each mtbf is 54 days
      times 16,384 GPUs, or 2,048 nodes, over the published count. The paper does not say that all
      of them ran throughout.
  repair:
    basis: assumed
    source: >-
      The paper gives no repair times. 20 h is the median of the InfiniteHBD trace. The range runs
      from the hours that a swap took for OPT-175B to the mean of that trace.
    range: {p10: 4 h, p90: 130 h}
  found_after:
    basis: assumed
    source: >-
      The paper does not say how late silent corruption was found. The range, a quarter to four
      times that, is assumed.
    range: {p10: 15 min, p90: 4 h}
  failure_scale:
    basis: assumed
    source: >-
      Another cluster is taken to fail as often as this one did. The range is how far one cluster's
      rate moved within a year: Meta's RSC-1, from 2.5 to 17.5 about 6.5 (arXiv 2410.21680).
    range: {p10: 0.4, p90: 2.7}
