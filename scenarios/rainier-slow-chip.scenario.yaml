# The chip's stage runs at its pace, its replica at that stage's, and every other replica waits for
# that one's gradients.
description: One chip at half speed among Rainier's half a million
extends: rainier
faults:
  - {chip: 250000, factor: 0.5}
timeline_ranks: [250000]
expect:
  summary.exact: {value: true}
  # Only the compute of one stage doubles, so the step takes longer, but less than twice as long.
  jobs.pretrain.slowdown: {min: 1.15, max: 2}
