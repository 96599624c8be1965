description: Argonne's Polaris, four 40 GB A100s in a full mesh with 2 × 200 Gb/s of Slingshot
chip: a100-40gb
chips: 4
chips_per_node: 4
scale_up:
  - {name: nvlink, wiring: full_mesh, size: 4, bandwidth: 100 GB/s, latency: 0.5 us}
nic: {count: 2, bandwidth: 200 Gbps, latency: 2.5 us}
software: nemo
sources:
  chips_per_node:
    basis: reported
    source: >-
      argonne-lcf/alcf-nccl-tests
  scale_up:
    basis: assumed
    source: >-
      Twelve NVLinks of 25 GB/s shared among three neighbours.
  nic:
    basis: assumed
    source: >-
      Unverified. It agrees with the measurements in argonne-lcf/alcf-nccl-tests.
  tiers:
    basis: assumed
    source: >-
      No oversubscription is published, so the network is taken to be non-blocking.
  library.rules:
    basis: derived
    source: >-
      NCCL's ring and tree (NVIDIA/nccl@5067397, src/graph/tuning.cc). On up to eight nodes the
      measured times show the tree only up to 128 KiB; on more, the faster is taken.
  library.protocols:
    basis: fitted
    source: >-
      With the library's other constants, to collectives on two and eight nodes
      (argonne-lcf/alcf-nccl-tests, NCCL 2.21).
  library.efficiency.tree:
    basis: assumed
    source: >-
      Between the half of the ring's bandwidth that the one large tree on eight nodes reaches, and
      the 92% that NCCL expects. It decides large all-reduces on hundreds of nodes.
library:
  pipelined: true
  streamed: true
  rules:
    - {ops: [all_to_all], use: [mesh]}
    - {ops: [all_reduce], max_size: 128 KiB, use: [multi_ring, {scale_up: multi_ring, nic: tree}]}
    - {max_ranks: 32, use: [multi_ring]}
    - ops: [all_reduce]
      use:
        - multi_ring
        - {scale_up: multi_ring, nic: tree}
    - {use: [multi_ring]}
  # `ultrasim calibrate` writes the rest of this file.
  launch: 10.3 us
  overlap: 46.3%
  efficiency:
    tree:
      nic: 65%  # not fitted
    all_to_all:
      scale_up: 90%  # not fitted
      nic: 50%  # not fitted
  protocols:
    ll:
      step:
        scale_up: 0.1 us  # not fitted
        nic: 1.5 us  # not fitted
      gap: 8.16 us
      efficiency:
        scale_up: 25%  # not fitted
        nic: 1.22%
    ll128:
      step:
        scale_up: 1.4 us  # not fitted
        nic: 5 us  # not fitted
      gap: 30.1 us
      efficiency:
        scale_up: 60%  # not fitted
        nic: 10.3%
    simple:
      step:
        scale_up: 2.9 us  # not fitted
        nic: 8.5 us  # not fitted
      gap: 58.3 us
      efficiency:
        scale_up: 80%  # not fitted
        nic: 73.7%
