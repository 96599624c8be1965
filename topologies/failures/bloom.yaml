description: BLOOM-176B's training, measured on 48 nodes of 8 A100 GPUs, not on Trainium.
aliases: [bloom-176b]
failures:
  - {name: node, component: node, mtbf: 8_064 h, repair: 20 h}
sources:
  failures:
    basis: derived
    source: >-
      bigscience-workshop/bigscience, train/tr11-176B-ml/chronicles.md: a GPU died about weekly,
      on 48 nodes.
  repair:
    basis: assumed
    source: Not published. 20 h is the median of the InfiniteHBD trace.
