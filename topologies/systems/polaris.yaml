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
  launch: 6.6 us
  efficiency: {tree: 90%, all_to_all: 90%}
  protocols:
    ll:
      step: {scale_up: 0.1 us, nic: 1.5 us}
      gap: 1 us
      efficiency: {scale_up: 25%, nic: 25%}
    ll128:
      step: {scale_up: 1.4 us, nic: 5 us}
      gap: 1 us
      efficiency: {scale_up: 70%, nic: 70%}
    simple:
      step: {scale_up: 2.9 us, nic: 8.5 us}
      gap: 3 us
      efficiency: {scale_up: 80%, nic: 92%}
