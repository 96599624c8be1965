description: P4d, eight 40 GB A100s with 400 Gb/s of EFA
aliases: [p4d.24xlarge]
base: p4de
chip: a100-40gb
price_per_node_hour: 21.958
sources:
  price_per_node_hour:
    basis: reported
    source: >-
      On demand in us-east-1 on 2026-11-09 (datareceipts/data-receipts, 109-gpu-pricing, seen
      second-hand). A Capacity Block costs 11.80.
