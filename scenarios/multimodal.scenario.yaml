description: Qwen3-VL 8B on an UltraServer, with four images in each sequence
cluster:
  system: trn2-ultraserver
  chips: 64
jobs:
  - name: pretrain
    model: {base: qwen3-vl-8b, vision: {images: 4, patches: 4096}}
    seq_len: 8192
    global_batch: 256
    # The first stage also runs the vision tower, so it gets fewer of the 36 layers.
    parallel: {tp: 4, pp: 2, zero: 1, split: [12, 24]}
expect:
  jobs.pretrain.parameters: {value: 8_767_123_696, within: 0.1%}
  jobs.pretrain.mfu: {min: 20%, max: 50%}
