# What does a cheaper activation save? One network, with and without a graph pass.
workloads:
  - {model: smollm2_135m, name: exact, dims: {sequence: 16}}
  - {model: smollm2_135m, name: hard, dims: {sequence: 16}, passes: [passes.py:hard_sigmoid]}
arch: {base: edge, dma.bandwidth_gb_s: 64, vector.special: [rsqrt]}  # so exp takes many operations
space:
  vector.lanes: [2, 8]
sampler: grid
trials: 2
