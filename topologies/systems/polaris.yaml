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
  library:
    basis: fitted
    source: >-
      Each constant that has no source of its own is fitted to collectives on two and eight nodes
      (argonne-lcf/alcf-nccl-tests, NCCL 2.21).
  library.pipelined:
    basis: assumed
    source: The library is taken to cut its data in chunks, which it passes on as they arrive.
  library.streamed:
    basis: assumed
    source: The library is taken to cut its data in chunks, which it passes on as they arrive.
  library.efficiency.tree.nic:
    basis: assumed
    source: >-
      Between the half of the ring's bandwidth that the one large tree on eight nodes reaches, and
      the 92% that NCCL expects. It decides large all-reduces on hundreds of nodes. The range, 1.4
      times either way, is assumed.
    range: {p10: 46%, p90: 91%}
  library.efficiency.all_to_all.scale_up:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice what is lost, is
      assumed.
    range: {p10: 80%, p90: 95%}
  library.efficiency.all_to_all.nic:
    basis: assumed
    source: >-
      An all-to-all on eight nodes reaches half of the ring's bandwidth
      (argonne-lcf/alcf-nccl-tests). The range, 1.4 times either way, is assumed.
    range: {p10: 36%, p90: 70%}
  library.protocols.ll.step.scale_up:
    basis: assumed
    source: >-
      NCCL's own estimate (NVIDIA/nccl@5067397, src/graph/tuning.cc). The range, half to twice that,
      is assumed.
    range: {p10: 0.05 us, p90: 0.2 us}
  library.protocols.ll.step.nic:
    basis: assumed
    source: >-
      NCCL's own estimate (NVIDIA/nccl@5067397, src/graph/tuning.cc). The range, half to twice that,
      is assumed.
    range: {p10: 0.75 us, p90: 3 us}
  library.protocols.ll.efficiency.scale_up:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, 1.4 times either way, is assumed.
    range: {p10: 18%, p90: 35%}
  library.protocols.ll128.step.scale_up:
    basis: assumed
    source: >-
      NCCL's own estimate (NVIDIA/nccl@5067397, src/graph/tuning.cc). The range, half to twice that,
      is assumed.
    range: {p10: 0.7 us, p90: 2.8 us}
  library.protocols.ll128.step.nic:
    basis: assumed
    source: >-
      NCCL's own estimate (NVIDIA/nccl@5067397, src/graph/tuning.cc). The range, half to twice that,
      is assumed.
    range: {p10: 2.5 us, p90: 10 us}
  library.protocols.ll128.efficiency.scale_up:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, 1.4 times either way, is assumed.
    range: {p10: 43%, p90: 84%}
  library.protocols.simple.step.scale_up:
    basis: assumed
    source: >-
      NCCL's own estimate (NVIDIA/nccl@5067397, src/graph/tuning.cc). The range, half to twice that,
      is assumed.
    range: {p10: 1.4 us, p90: 5.8 us}
  library.protocols.simple.step.nic:
    basis: assumed
    source: >-
      NCCL's own estimate (NVIDIA/nccl@5067397, src/graph/tuning.cc). The range, half to twice that,
      is assumed.
    range: {p10: 4.2 us, p90: 17 us}
  library.protocols.simple.efficiency.scale_up:
    basis: assumed
    source: >-
      No run settles it, so it is a typical value. The range, half to twice what is lost, is
      assumed.
    range: {p10: 60%, p90: 90%}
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
  overlap: 47.4%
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
        nic: 1.21%
    ll128:
      step:
        scale_up: 1.4 us  # not fitted
        nic: 5 us  # not fitted
      gap: 30.6 us
      efficiency:
        scale_up: 60%  # not fitted
        nic: 11%
    simple:
      step:
        scale_up: 2.9 us  # not fitted
        nic: 8.5 us  # not fitted
      gap: 58.4 us
      efficiency:
        scale_up: 80%  # not fitted
        nic: 73.6%
