description: P5en, which is P5e with 16 NICs of 200 Gb/s
aliases: [p5en.48xlarge]
base: p5e
nic: {count: 16, bandwidth: 200 Gbps, latency: 18 us}
price_per_node_hour: 54.92
sources:
  nic:
    basis: reported
    source: stas00/ml-engineering@744d01e, network
  nic.latency:
    basis: documented
    source: The tuner's figure (aws/aws-ofi-nccl@2daf7d3, src/tuner/nccl_ofi_model.cpp).
  price_per_node_hour:
    basis: documented
    source: >-
      Capacity Block price, aws.amazon.com/ec2/capacityblocks/pricing as of 2026-10-04. On demand it
      is 63.296, second-hand.
