description: P5e, which is P5 with H200s
aliases: [p5e.48xlarge]
base: p5
chip: h200
price_per_node_hour: 47.76
sources:
  price_per_node_hour:
    basis: documented
    source: Capacity Block price, aws.amazon.com/ec2/capacityblocks/pricing as of 2026-10-04
