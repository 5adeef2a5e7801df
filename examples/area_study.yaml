# A sweep under the area model beside this file. 64 KB lies outside its table, so those designs are infeasible.
arch: area_model.yaml
workloads:
  - {model: matmul, dims: {m: 256, n: 256, k: 256}}
space:
  scratchpad.size_kb: [64, 128, 1024]
  clock_mhz: [1000, 1500]
sampler: grid
trials: 6
