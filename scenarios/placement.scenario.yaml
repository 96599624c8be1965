description: Packed against random placement, where pods are 8 times oversubscribed
cluster:
  system: trn2
  chips: 1024
  tiers: [{name: pod, nodes: 8, oversubscription: 8}]
jobs:
  - name: job
    model: llama-3.1-8b
    chips: 128
    seq_len: 4096
    global_batch: 256
    parallel: {zero: 3}
    steps: 2000
campaign:
  arrivals: {rate: 4/h, count: 40, mix: {job: 1}}
cases:
  # Each job gets a pod to itself.
  - name: packed
    expect:
      summary.goodput: {min: 99%}
      jobs.job-20.domains: {value: 8}
      jobs.job-20.step_time_s: {max: 2 s}
  - name: random
    set: {jobs.job.placement: random}
    expect:
      jobs.job-20.domains: {min: 16}
      jobs.job-20.step_time_s: {min: 5 s}
