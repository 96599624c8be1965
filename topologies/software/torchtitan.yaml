name: torchtitan
description: PyTorch TorchTitan with FSDP
base: composer
caveat: >-
  TorchTitan's published runs are on H100s held to 500 W, so its constants are Composer's, which also
  runs PyTorch FSDP. Its per-operation checkpointing recomputes more than `selective` does.

measured_on:
errors:
