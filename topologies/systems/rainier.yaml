description: Project Rainier, nearly half a million Trainium2 chips; its network is an assumption
aliases: [project-rainier]
base: trn2-ultraserver
chips: 499712
tiers:
  - {name: pod, nodes: 32, oversubscription: 1}
  - {name: building, nodes: 4096, oversubscription: 4, latency: 50 us}
power_per_node: 13.92 kW
pue: 1.2
caveat: >-
  Rainier's network is not public: its tiers are assumed, and Trn2's collectives were measured
  only inside one node.
sources:
  chips:
    basis: reported
    source: >-
      Nearly 500,000 chips in several data centres in October 2025, by press reports; here 7,808
      UltraServers.
  tiers:
    basis: assumed
    source: >-
      Rainier's network is not public. Pods of 16 racks, 512 chips, and buildings of 65 MW, which
      is at most 87,000 chips, are reported (SemiAnalysis on Trainium2 (December 2024), seen
      second-hand). The size of a building, both oversubscriptions and the latency between
      buildings are assumed.
  power_per_node:
    basis: derived
    source: >-
      870 W of IT power for each chip, from Epoch AI's estimates of New Carlisle's chips and
      megawatts in 2025 and 2026, seen second-hand. An UltraServer alone is reported at 750 W. The
      range runs from that figure to as far above.
    range: {p10: 12 kW, p90: 16.1 kW}
  pue:
    basis: derived
    source: >-
      The facility's power over the IT power in the same estimates. The range, 0.05 either way, is
      assumed.
    range: {p10: 1.15, p90: 1.25}
  tiers.pod.oversubscription:
    basis: assumed
    source: >-
      Pods are taken not to block. The range allows for half of that bandwidth.
    range: {p10: 1, p90: 2}
  tiers.building.oversubscription:
    basis: assumed
    source: >-
      The range runs from Meta's 2.8 between zones to its 7 for Llama 3 (arXiv 2510.20171, seen
      second-hand).
    range: {p10: 2.8, p90: 7}
  tiers.building.latency:
    basis: assumed
    source: >-
      Fibre and switches across a campus. The range, half to twice that, is assumed.
    range: {p10: 25 us, p90: 100 us}
