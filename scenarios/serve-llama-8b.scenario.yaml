description: Llama 3.1 8B serving chat requests on one Inf2 node, at two loads
cluster:
  system: inf2
  chips: 12
  ranks_per_chip: 2
jobs:
  - name: chat
    kind: inference
    model: llama-3.1-8b
    parallel: {tp: 8}
    weight_precision: int8
    max_batch: 32
    requests:
      count: 600
      rate: 3/s
      prompt_tokens: {mean: 500, deviation: 400, max: 4000}
      output_tokens: {mean: 200, deviation: 150, max: 2000}
cases:
  - name: keeps-up
    expect:
      jobs.chat.requests_per_s: {value: 3, within: 10%}
      jobs.chat.ttft_p99_s: {max: 1 s}
  - name: overloaded
    set: {jobs.chat.requests.rate: 60/s}
    expect:
      jobs.chat.mean_batch: {min: 20}
      jobs.chat.ttft_p99_s: {min: 10 s}
expect:
  # A core reads its 0.87 GB of 8-bit weights at no more than 440 GB/s.
  jobs.chat.tpot_s: {min: 2 ms, max: 60 ms}
