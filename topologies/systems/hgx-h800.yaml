description: HGX H800, eight H800s with 8 × 400 Gb/s of InfiniBand, as DeepSeek-V3 was trained on
base: dgx-h100
chip: h800
scale_up:
  - {name: nvlink, wiring: switch, size: 8, bandwidth: 200 GB/s, latency: 0.5 us, reduces: true}
price_per_node_hour: 16
caveat: >-
  No measurement of this system's collectives was fitted; it borrows DGX H100's constants.
sources:
  scale_up:
    basis: reported
    source: >-
      DeepSeek, arXiv 2505.09343, which reaches 160 GB/s of it. The latency is H100's.
  nic:
    basis: reported
    source: >-
      DeepSeek, arXiv 2505.09343
  price_per_node_hour:
    basis: assumed
    source: >-
      The $2 for a GPU that DeepSeek assumes (deepseek-ai/open-infra-index). The range, 1.33 times
      either way, is as wide as the gap between P5's prices on demand and in Capacity Blocks.
    range: {p10: 12, p90: 21.3}
  library:
    basis: assumed
    source: The constants that were fitted to DGX H100.
  library.protocols.simple.efficiency.scale_up:
    basis: assumed
    source: >-
      As fitted to DGX H100. The range, half to twice what is lost, is assumed.
    range: {p10: 55%, p90: 89%}
