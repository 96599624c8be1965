description: DGX A100 with 40 GB A100s
base: dgx-a100
chip: a100-40gb
