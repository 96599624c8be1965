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
      megawatts in 2025 and 2026, seen second-hand. An UltraServer alone is reported at 750 W.
  pue:
    basis: derived
    source: >-
      The facility's power over the IT power in the same estimates.
