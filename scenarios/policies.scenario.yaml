description: The four scheduling policies side by side, on one stream of 2,000 jobs
cluster:
  system: trn2-ultraserver
  chips: 4096
jobs:
  - {name: debug, kind: fixed, chips: 16, runtime: 20 min, user: product, priority: 2}
  - {name: finetune, kind: fixed, chips: 256, runtime: 2 h, user: product, priority: 1}
  - name: pretrain
    kind: fixed
    chips: 2048
    runtime: 8 h
    user: research
    checkpoint: {interval: 30 min, save: 20 s}
    recovery: {restart: 5 min}
campaign:
  # On average these fill 70% of the cluster.
  arrivals: {rate: 4.3/h, count: 2000, mix: {debug: 64, finetune: 33, pretrain: 3}, length_spread: 0.5}
expect:
  summary.rejected_jobs: {max: 0}
cases:
  - name: fifo
    expect: {summary.wait_p95_s: {min: 10 h}}
  - name: backfill
    set: {campaign.scheduler.policy: backfill}
    expect: {summary.wait_p95_s: {max: 10 h}}
  - name: priority
    set: {campaign.scheduler.policy: priority}
    # Small jobs never wait, and the large ones pay for it in lost work and time.
    expect: {summary.wait_p95_s: {max: 1 min}, summary.goodput: {max: 95%}}
  - name: fair share
    set: {campaign.scheduler.policy: fair_share}
    expect: {summary.wait_p95_s: {max: 7 h}}
