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
    source: >-
      Not published. 20 h is the median of the InfiniteHBD trace. The range runs from the hours that
      a swap took for OPT-175B to the mean of that trace.
    range: {p10: 4 h, p90: 130 h}
  failure_scale:
    basis: assumed
    source: >-
      Another cluster is taken to fail as often as this one did. The range is how far one cluster's
      rate moved within a year: Meta's RSC-1, from 2.5 to 17.5 about 6.5 (arXiv 2410.21680).
    range: {p10: 0.4, p90: 2.7}
