description: The Trn3 Gen1 UltraServer, two switched racks of 32 Trainium3 chips, joined chip to chip
aliases: [trn3u]
base: trn3
chips: 64
scale_up:
  - {name: rack, wiring: switch, size: 32, bandwidth: 512 GB/s, latency: 1 us}
  - {name: cross_rack, wiring: ring, size: 2, bandwidth: 128 GB/s, latency: 1 us}
sources:
  scale_up:
    basis: derived
    source: >-
      64 active PCIe Gen6 lanes from each chip to its rack's switch, and 16 to one chip in the
      other rack (SemiAnalysis on Trainium3 (December 2025), seen second-hand). The direct link to
      a chip's neighbour on the board is left out. The latency is Trn2's.
  library.rules:
    basis: reported
    source: >-
      Trn3's, with a step of its own between the racks, as the times on 64 chips show
      (SemiAnalysisAI/InferenceX).
library:
  rules:
    - {ops: [all_to_all], use: [mesh]}
    - {spans: [chip], max_size: 256 MiB, use: [mesh]}
    - {spans: [chip], use: [ring]}
    # Neuron keeps the mesh, which suffers incast, for small calls. These limits are assumed.
    - {spans: [network], max_size: 1 MB, max_ranks: 64, use: [mesh, halving_doubling, ring]}
    - {spans: [network], use: [halving_doubling, ring]}
    - {spans: [both], use: [hierarchical]}
    - ops: [all_reduce]
      max_size: 8 MiB
      use: [{on_chip: mesh, scale_up: mesh}]
    - ops: [reduce_scatter, all_gather]
      max_size: 16 MiB
      use: [{on_chip: mesh, scale_up: mesh}]
    - {use: [{scale_up: kangaring, cross_rack: ring}]}
