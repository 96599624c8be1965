# Each chip's ring leaves through its own adapter. While one is down, its traffic is spread over the
# node's other 15, which costs a fifteenth. While it limps at a quarter of its rate, nothing moves
# away from it, and the whole all-reduce limps too.
description: An EFA adapter that flaps, under a long run of all-reduces
cluster: {system: trn2, chips: 128}
jobs:
  - {name: gradients, kind: collective, op: all_reduce, size: 4 GiB, repeat: 100}
faults:
  - {nic: 5, start: 200 ms, duration: 300 ms}
  - {nic: 5, start: 1 s, duration: 300 ms}
  - {nic: 5, start: 2 s, duration: 300 ms}
cases:
  - name: down
    expect:
      jobs.gradients.status: {value: finished}
      jobs.gradients.slowdown: {min: 1.001, max: 1.067}
  - name: limping
    set: {faults.0.factor: 0.25, faults.1.factor: 0.25, faults.2.factor: 0.25}
    expect:
      jobs.gradients.slowdown: {min: 1.067, max: 4}
