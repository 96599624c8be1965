description: Meta's RSC-2 over 11 months, measured on nodes of 8 A100 GPUs, not on Trainium.
aliases: [rsc-2]
failures:
  - {name: node, component: node, mtbf: 10_256 h, repair: 20 h}
sources:
  failures:
    basis: derived
    source: >-
      Revisiting Reliability in Large-Scale Machine Learning Research Clusters (arXiv 2410.21680),
      as quoted by others: 2.34 failures in 1,000 node-days.
  repair:
    basis: assumed
    source: Not published. 20 h is the median of the InfiniteHBD trace.
