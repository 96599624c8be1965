# The demand, the arrivals, the quotas and the maintenance are made up. A chip's MTBF is Llama 3's.
description: A month of a frontier run, its evaluations, two teams, a serving fleet and maintenance
cluster:
  system: trn2-ultraserver
  chips: 16_384
  tiers: [{name: pod, nodes: 64}]
jobs:
  - name: frontier
    user: pretraining
    start: 2027-03-02
    priority: 2
    model: llama-3.1-405b
    chips: 12_288
    seq_len: 8192
    global_batch: 3072
    parallel: {tp: 16, pp: 8, virtual_stages: 4, zero: 1}
    tokens: 2e12
    checkpoint: {interval: auto, save: 20 s}
    recovery: {detect: 2 min, restart: 5 min}
  - &evaluation
    name: benchmarks
    user: pretraining
    priority: 2
    kind: fixed
    chips: 1024
    runtime: 12 h
    after: [frontier]
    checkpoint: {interval: 30 min}
  - {<<: *evaluation, name: safety, chips: 512, runtime: 1 d}
  - {<<: *evaluation, name: release, chips: 64, runtime: 2 h, after: [benchmarks, safety]}
  - name: chat
    user: product
    kind: service
    priority: 1
    demand: [{at: 0, chips: 512}, {at: 7 h, chips: 1536}, {at: 12 h, chips: 2048}, {at: 20 h, chips: 1024}]
  # The two teams' jobs are templates, of which copies arrive.
  - name: ablation
    user: research
    model: llama-3.1-8b
    chips: 256
    min_chips: 64
    seq_len: 8192
    global_batch: 512
    parallel: {tp: 8, zero: 1}
    steps: 5000
    limit: 24 h
    checkpoint: {interval: 1 h, save: 10 s}
    recovery: {policy: elastic, restart: 2 min}
  - name: fine-tune
    user: applied
    kind: fixed
    chips: 128
    runtime: 3 h
    limit: 12 h
    checkpoint: {interval: 30 min, save: 10 s}
    recovery: {restart: 2 min}
campaign:
  duration: 30 d
  start_date: 2027-03-01
  scheduler: {policy: priority, quotas: {research: 2048, applied: 1024}, enforce_limit: true}
  arrivals: {rate: 2/h, mix: {ablation: 1, fine-tune: 2}, length_spread: 1}
  maintenance: [{group: [pod, 2], start: 2027-03-07 02:00, duration: 4 h, every: 7 d}]
  failures:
    - {name: chip, component: chip, mtbf: 50_677 h, repair: 20 h}
expect:
  jobs.frontier.status: {value: finished}
  jobs.frontier.wait_s: {max: 0}
  jobs.frontier.preemptions: {max: 0}
  # It has no spares, but takes free chips, or those of a lower job.
  jobs.frontier.repair_wait_s: {max: 0}
  jobs.frontier.goodput: {min: 85%}
  jobs.release.status: {value: finished}
  jobs.chat.served: {min: 99%}
  summary.rejected_jobs: {max: 0}
