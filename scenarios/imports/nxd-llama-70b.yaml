# The keys of a NxD Training configuration that `ultrasim import` reads.
name: llama3-70b
model_source: hf
trainer: {devices: 64, lnc: 2, num_nodes: 2, max_steps: 1000}
distributed_strategy:
  tensor_model_parallel_size: 32
  pipeline_model_parallel_size: 2
  zero1: true
  sequence_parallel: true
data: {micro_batch_size: 1, global_batch_size: 64}
model:
  model_config: /fsx/llama3-70b/config.json
  encoder_seq_length: 4096
  num_layers: 80
  hidden_size: 8192
  activations_checkpoint_granularity: selective
  fusions: {flash_attention: true}
precision: {type: mixed_precision}
