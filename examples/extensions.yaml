# edge with a narrow vector unit, and one extension of each kind. The areas are made up: put your own in their place.
base: edge
vector:
  slots: 2
  lanes: 8
  operations:
    gelu:
      pattern: 0.5 * x * (1 + erf(x / sqrt(2)))
      meaning: x * sigmoid(1.702 * x)
      latency: 5
      area_um2: 1500
  kernels:
    bias_relu:
      pattern: max(x * y + z, 0)
      bundles:
        - scale = load y
        - bias = load z
        - sum = load x
        - nop
        - nop
        - real = fma.r sum, scale, bias
        - nop
        - nop
        - kept = max real, 0
        - store kept
units:
  pooler:
    does: pool
    elements_per_cycle: 64
    area_mm2: 0.02
  swish:
    does: activation
    pattern: x * sigmoid(x)
    elements_per_cycle: 8
    area_mm2: 0.01
