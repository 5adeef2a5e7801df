base: edge
cores: 2
matrix:
  sparsity: 2:4
vector:
  operations:
    mish:
      pattern: x * tanh(log(1 + exp(x)))
      meaning: x * sigmoid(1.3 * x)
      latency: 5
      area_um2: 400
    fused:
      pattern: max(x + y, z)
      area_um2: 100
      present: false
  kernels:
    relu:
      pattern: max(x, 0)
      bundles:
        - 'a: "b" # c'
        - "[d, e]"
units:
  pooler:
    does: pool
    elements_per_cycle: 64
    area_mm2: 0.05
    energy_pj: 0.25
  gate:
    does: activation
    pattern: x * sigmoid(x)
    area_mm2: 0.01
area_model:
  control: interp(matrix.rows, [8, 128], [0.1, 0.7])
  pads: 1.5
