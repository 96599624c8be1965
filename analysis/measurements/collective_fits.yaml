# How the shipped systems' collective constants are fitted to collectives.csv.
#
# A fit starts from the constants named in `start`, laid over one another, and is pulled back towards
# them. A constant that the runs say too little about keeps its starting value.

starts:
  # Assumed, but for the NICs' 84%, which two Trn3 nodes reach (SemiAnalysisAI/InferenceX).
  neuron:
    launch: 5 us
    overlap: 50%
    efficiency:
      mesh: {on_chip: 70%, scale_up: 70%}
      all_to_all: {scale_up: 55%, nic: 80%}
    protocols:
      dma:
        step: {on_chip: 1 us, scale_up: 1 us, nic: 2 us}
        gap: 1 us
        efficiency: {on_chip: 90%, scale_up: 75%, nic: 84%}
  kangaring:
    floor: {kangaring: 150 us}
  # Adding what arrives costs memory traffic that copying does not.
  reducing:
    efficiency: {reduce_scatter: {scale_up: 80%}, all_reduce: {scale_up: 89%}}
  # The times are NCCL's own (NVIDIA/nccl@5067397, src/graph/tuning.cc), less the wires' latency.
  # The efficiencies are assumed.
  nccl:
    launch: 6.6 us
    overlap: 50%
    efficiency: {tree: {nic: 95%}, all_to_all: {scale_up: 90%, nic: 80%}}
    protocols:
      ll:
        step: {scale_up: 0.1 us, nic: 1.5 us}
        gap: 1 us
        efficiency: {scale_up: 25%, nic: 25%}
      ll128:
        step: {scale_up: 1.4 us, nic: 5 us}
        gap: 1 us
        efficiency: {scale_up: 60%, nic: 40%}
      simple:
        step: {scale_up: 2.9 us, nic: 8.5 us}
        gap: 3 us
        efficiency: {scale_up: 80%, nic: 92%}
  nvls:
    startup: {in_switch: 50 us}
    efficiency: {in_switch: {scale_up: 80%}}
  # The one large run on Polaris that shows the tree (8 MiB on eight nodes) reaches about half of
  # the ring's bandwidth while its pipeline fills; NCCL expects 92%. This lies between them.
  # An all-to-all on eight nodes reaches half of it too (argonne-lcf/alcf-nccl-tests).
  slingshot:
    efficiency: {tree: {nic: 65%}, all_to_all: {nic: 50%}}

# `systems` get the constants, and give their runs. `borrows` adds the one-node runs of a system with
# the same chips and links. `keeps` holds constants that the runs cannot tell from others.
fits:
  # Every Neuron run has several ranks to a chip. Were the path between them fitted, it would take up
  # the links' losses, which would then vanish at one rank to a chip.
  - systems: [trn2]
    start: [neuron, kangaring, reducing]
    keeps: &on_chip [protocols.dma.efficiency.on_chip, protocols.dma.step.on_chip]
  - {systems: [trn3, trn3-ultraserver], start: [neuron, kangaring], keeps: *on_chip}
  # Trn1 was measured only across nodes. Two ranks there all-reduce in 44 µs, so the ring's far longer
  # latency is put down to the gap between its messages.
  - systems: [trn1, inf2]
    start: [neuron]
    keeps:
      - launch
      - protocols.dma.efficiency.on_chip
      - protocols.dma.step.on_chip
      - protocols.dma.step.scale_up
      - protocols.dma.step.nic
  - {systems: [dgx-a100], start: [nccl]}
  - {systems: [p4de], borrows: [dgx-a100], start: [nccl], keeps: [efficiency.tree.nic]}
  # Two H100 nodes are bound by NVLink, so they say nothing of the NICs' bandwidth.
  - systems: [dgx-h100]
    borrows: [p5]
    start: [nccl, nvls]
    keeps: &nics [efficiency.tree.nic, protocols.simple.efficiency.nic]
  - {systems: [p5], borrows: [dgx-h100], start: [nccl, nvls], keeps: *nics}
  # A ring cannot tell a slow hop from a slow sender. The smallest trees show that it is the sender.
  - systems: [polaris]
    start: [nccl, slingshot]
    keeps:
      - efficiency.tree.nic
      - protocols.ll128.step.scale_up
      - protocols.ll128.step.nic
      - protocols.simple.step.scale_up
      - protocols.simple.step.nic
