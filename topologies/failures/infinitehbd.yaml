description: The InfiniteHBD trace of 348 days, measured on 400 GPU servers, not on Trainium.
failures:
  - {name: node, component: node, mtbf: 5_721 h, weibull_shape: 0.6, repair: 133 h, repair_spread: 6.4}
sources:
  failures:
    basis: derived
    source: >-
      stepfun-ai/InfiniteHBD-Trace (arXiv 2502.03885): 584 faults. The shape gives the gaps between
      them their measured coefficient of variation, 1.76. Not every fault stopped a job.
  repair:
    basis: derived
    source: The lognormal with the trace's mean time out of service, 133 h, and its median, 20 h.
  failure_scale:
    basis: assumed
    source: >-
      Another cluster is taken to fail as often as this one did. The range is how far one cluster's
      rate moved within a year: Meta's RSC-1, from 2.5 to 17.5 about 6.5 (arXiv 2410.21680).
    range: {p10: 0.4, p90: 2.7}
