description: OPT-175B's training, measured on 128 nodes of 8 A100 GPUs, not on Trainium.
failures:
  - {name: node, component: node, mtbf: 1_536 h, repair: 20 h}
sources:
  failures:
    basis: derived
    source: >-
      facebookresearch/metaseq, projects/OPT/chronicles/final_update.md: about 2 machines lost a
      day, of 128.
  repair:
    basis: assumed
    source: Not published. 20 h is the median of the InfiniteHBD trace.
