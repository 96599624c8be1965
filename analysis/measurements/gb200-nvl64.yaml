description: GB200 NVL72 as MLPerf's runs are assumed to use it, 64 GPUs of each rack
base: gb200-nvl72
chips: 64
scale_up:
  - {name: nvlink, wiring: switch, size: 64, bandwidth: 900 GB/s, latency: 0.5 us, reduces: true}
