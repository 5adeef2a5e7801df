# One edge accelerator for two CNNs and a transformer: what does each square millimetre buy?
name: quickstart
arch: edge
workloads: [resnet50, mobilenet_v2, bert_base]
space:
  matrix.rows: [8, 16, 32, 64, 128]
  matrix.cols: [8, 16, 32, 64, 128]
  scratchpad.size_kb: {low: 128, high: 4096, log: true}
  dma.bandwidth_gb_s: [2, 4, 8, 16, 32, 64]
  vector.slots: [1, 2, 4, 8]
objectives: [area_mm2, throughput_per_s]
trials: 60
seed: 0
