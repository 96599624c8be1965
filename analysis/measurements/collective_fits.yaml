# How the shipped systems' collective constants are fitted to collectives.csv.
#
# A fit starts from the constants named in `start`, laid over one another, and is pulled back towards
# them. A constant that the runs say too little about keeps its starting value.

starts:
  # Assumed, but for the NICs' 84%, which two Trn3 nodes reach (SemiAnalysisAI/InferenceX).
  # Four parallel rings fill a torus, so a channel is taken to have a quarter of the DMA engines.
  neuron:
    launch: 5 us
    overlap: 50%
    channel_share: 25%
    efficiency:
      mesh: {scale_up: 70%}
      all_to_all: {on_chip: 55%, scale_up: 55%, nic: 80%}
    protocols:
      dma:
        step: {on_chip: 1 us, scale_up: 1 us, nic: 2 us}
        gap: 1 us
        efficiency: {on_chip: 90%, scale_up: 75%, nic: 84%}
  kangaring:
    floor: {kangaring: 150 us}
  # Read from the two largest all-reduces inside a Trainium2, which are too few to fit it to. It is in
  # the start, so those two runs are never truly held out.
  one_ring:
    ring_share: 16.2%
  # Adding what arrives costs memory traffic that copying does not.
  reducing:
    efficiency: {reduce_scatter: {scale_up: 80%}, all_reduce: {scale_up: 89%}}
  # The times are NCCL's own (NVIDIA/nccl@5067397, src/graph/tuning.cc), less the wires' latency.
  # The efficiencies are assumed. An all-to-all is plain sends, so it gets as much of a NIC as a ring.
  # LL gets a tenth as much of the NICs as of NVLink, as on every system measured between nodes.
  nccl:
    launch: 6.6 us
    overlap: 50%
    efficiency: {tree: {nic: 95%}, all_to_all: {scale_up: 90%}}
    protocols:
      ll:
        step: {scale_up: 0.1 us, nic: 1.5 us}
        gap: 1 us
        efficiency: {scale_up: 25%, nic: 2.5%}
      ll128:
        step: {scale_up: 1.4 us, nic: 5 us}
        gap: 1 us
        efficiency: {scale_up: 60%, nic: 40%}
      simple:
        step: {scale_up: 2.9 us, nic: 8.5 us}
        gap: 3 us
        efficiency: {scale_up: 80%, nic: 92%}
  # Assumed.
  trees:
    protocols: {ll128: {tree_step: 10 us}, simple: {tree_step: 30 us}}
  nvls:
    startup: {in_switch: 50 us}
    efficiency: {in_switch: {scale_up: 80%}}
  # The one large run on Polaris that shows the tree (8 MiB on eight nodes) reaches about half of
  # the ring's bandwidth while its pipeline fills; NCCL expects 92%. This lies between them.
  # An all-to-all on eight nodes reaches half of it too (argonne-lcf/alcf-nccl-tests).
  slingshot:
    efficiency: {tree: {nic: 65%}, all_to_all: {nic: 50%}}
  # Assumed: sixteen channels with a NIC each. The tree's step is read from the run on twenty racks, so
  # that run is never truly held out.
  rack:
    max_egress: 800 GB/s
    protocols: {ll128: {tree_step: 400 us}, simple: {tree_step: 400 us}}

# `systems` get the constants, and give their runs. `borrows` adds the one-node runs of a system with
# the same chips and links. `keeps` holds constants that the runs cannot tell from others, and
# `only` holds all but those that it names. `copies` lays constants of a system fitted earlier over the
# start. `lends` gives some of the results to systems that have no runs.
fits:
  # Every Neuron run has several ranks to a chip. Were the rings' share of the path between them fitted,
  # it would take up the links' losses, which would then vanish at one rank to a chip.
  - systems: [trn2]
    start: [neuron, kangaring, one_ring, reducing]
    keeps: [ring_share, protocols.dma.efficiency.on_chip]
  # No Trn3 run stays inside a chip.
  - systems: [trn3, trn3-ultraserver]
    start: [neuron, kangaring]
    copies: {trn2: [channel_share, ring_share, efficiency.all_to_all.on_chip]}
    keeps:
      - channel_share
      - ring_share
      - efficiency.all_to_all.on_chip
      - protocols.dma.efficiency.on_chip
      - protocols.dma.step.on_chip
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
  # Two H100 nodes are bound by NVLink, so they say nothing of the NICs' bandwidth. Their large calls
  # take the tree, so they cannot show a ring's hop, which a ring over many nodes pays many times.
  - systems: [dgx-h100]
    borrows: [p5]
    start: [nccl, nvls, trees]
    keeps: [efficiency.tree.nic, protocols.simple.efficiency.nic, protocols.simple.step.nic]
  - systems: [p5]
    borrows: [dgx-h100]
    start: [nccl, nvls]
    keeps: [efficiency.tree.nic, protocols.simple.efficiency.nic]
  # The runs are all-reduces from 512 MiB up on whole racks, which show neither rings nor small calls.
  - systems: [gb200-nvl72]
    start: [rack]
    copies:
      dgx-h100: [launch, overlap, efficiency, startup, protocols.ll, protocols.ll128.step,
        protocols.ll128.gap, protocols.ll128.efficiency, protocols.simple.step, protocols.simple.gap,
        protocols.simple.efficiency]
    only: &rack
      - max_egress
      - efficiency.in_switch
      - startup.in_switch
      - protocols.ll128.tree_step
      - protocols.simple.tree_step
    lends: {p6e-gb200: *rack, dgx-b200: [efficiency.in_switch], p6-b200: [efficiency.in_switch]}
  # A ring cannot tell a slow hop from a slow sender. The smallest trees show that it is the sender.
  - systems: [polaris]
    start: [nccl, slingshot]
    keeps:
      - efficiency.tree.nic
      - protocols.ll128.step.scale_up
      - protocols.ll128.step.nic
      - protocols.simple.step.scale_up
      - protocols.simple.step.nic
