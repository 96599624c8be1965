description: Trn1n, which is Trn1 with 1,600 Gb/s of EFA
aliases: [trn1n.32xlarge]
base: trn1
nic: {count: 16}
price_per_node_hour: 24.78
sources:
  price_per_node_hour:
    basis: reported
    source: >-
      On demand, from third-party price tables.
