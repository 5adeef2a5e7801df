# The best chip under 4 mm2 for ResNet-18 and BERT-base, DRAM interface included.
name: under_4mm2
arch: edge
workloads: [resnet18, bert_base]
space:
  matrix.rows: [8, 16, 32, 48, 64]
  matrix.cols: [8, 16, 32, 48, 64]
  matrix.accumulator_rows: [128, 256, 512, 1024]
  scratchpad.size_kb: [64, 128, 256, 384, 512, 768, 1024]
  dma.bandwidth_gb_s: [2, 4, 6, 8, 12, 16]
  vector.slots: [1, 2, 4]
  vector.lanes: [8, 16, 32]
constraints:
  area_mm2: {max: 4}
trials: 60
