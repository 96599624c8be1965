description: A Chakra trace of a data-parallel step, inside a Trn2 node and across four
cluster:
  system: trn2
  chips: 64
jobs:
  - name: step
    kind: trace
    path: traces/data-parallel
    chips: 4
cases:
  - name: one-node
    expect:
      # The computes take 51 ms, and only the last of the eight all-reduces is exposed.
      jobs.step.step_time_s: {min: 51 ms, max: 56 ms}
  - name: four-nodes
    set: {jobs.step.placement: [0, 16, 32, 48]}
    expect:
      # After 20 ms, each rank sends 2 × 3/4 × 2 GiB through a NIC of 25 GB/s.
      jobs.step.step_time_s: {min: 150 ms, max: 220 ms}
