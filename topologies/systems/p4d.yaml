description: P4d, eight 40 GB A100s with 400 Gb/s of EFA
aliases: [p4d.24xlarge]
base: p4de
chip: a100-40gb
price_per_node_hour: 32.77
sources:
  price_per_node_hour:
    basis: reported
    source: >-
      On demand, from third-party price tables that may be stale. A Capacity Block costs 11.80.
