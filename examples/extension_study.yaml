# Are a GELU operation and a pooling unit worth their area?
arch: extensions.yaml
workloads:
  - resnet18
  - {model: bert_base, dims: {sequence: 64}}
space:
  vector.operations.gelu.present: [false, true]
  units.pooler.present: [false, true]
sampler: grid
trials: 4
