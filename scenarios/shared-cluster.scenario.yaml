description: A frontier run shares 16,384 chips with hundreds of small jobs, and outranks them
cluster:
  system: trn2-ultraserver
  chips: 16_384
jobs:
  - name: frontier
    start: 1 d
    priority: 1
    model: llama-3.1-405b
    chips: 12_288
    seq_len: 8192
    global_batch: 3072
    parallel: {tp: 16, pp: 8, virtual_stages: 4, zero: 1}
    tokens: 1e12
    checkpoint: {interval: auto, save: 20 s}
    recovery: {detect: 2 min, restart: 5 min}
  - name: ablation
    model: llama-3.1-8b
    chips: 256
    seq_len: 8192
    global_batch: 512
    parallel: {tp: 8, zero: 1}
    steps: 5000
    checkpoint: {interval: 1 h, save: 10 s}
    recovery: {restart: 2 min}
  - {name: evaluation, kind: fixed, chips: 64, runtime: 2 h}
campaign:
  start_date: 2027-03-01
  scheduler: {policy: priority}
  arrivals: {rate: 3/h, count: 600, mix: {ablation: 1, evaluation: 2}, length_spread: 1}
  failures:
    - {name: chip, component: chip, mtbf: 50_677 h, repair: 20 h}
expect:
  jobs.frontier.status: {value: finished}
  jobs.frontier.wait_s: {max: 0}
  jobs.frontier.preemptions: {max: 0}
  # It has no spares, but takes free chips, or the next that a small job gives back.
  jobs.frontier.goodput: {min: 85%}
  summary.rejected_jobs: {max: 0}
