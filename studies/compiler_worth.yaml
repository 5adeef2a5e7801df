# What the compiler's optimisations are worth in mm2: the same chips with three of them on and off.
name: compiler_worth
arch: edge
workloads: [mobilenet_v2]
space:
  scratchpad.size_kb: {low: 128, high: 2048, log: true}
  dma.bandwidth_gb_s: [2, 4, 8, 16, 32]
  compiler.fusion: [true, false]
  compiler.residency: [true, false]
  compiler.double_buffering: [true, false]
sampler: grid               # the guided sampler would spend no trial on a weaker compiler
trials: 200
