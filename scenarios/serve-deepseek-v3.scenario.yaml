description: DeepSeek-V3 served on a Trn2 UltraServer, its experts spread over four nodes
cluster:
  system: trn2-ultraserver
  chips: 64
jobs:
  - name: batch
    kind: inference
    model: deepseek-v3
    parallel: {tp: 4, ep: 64}
    weight_precision: fp8
    max_batch: 32
    requests: {count: 512, prompt_tokens: 2000, output_tokens: 500}
expect:
  jobs.batch.parameters: {value: 671_026_419_200, within: 0.1%}
  jobs.batch.mean_batch: {value: 32}
  # A chip reads its four experts of each of 58 layers, 10 GB, at no more than 2.9 TB/s.
  jobs.batch.tpot_s: {min: 3.5 ms, max: 60 ms}
