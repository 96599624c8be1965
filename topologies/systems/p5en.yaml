description: P5en, which is P5e with 16 NICs of 200 Gb/s
aliases: [p5en.48xlarge]
base: p5e
nic: {count: 16, bandwidth: 200 Gbps, latency: 18 us}
price_per_node_hour: 54.92
