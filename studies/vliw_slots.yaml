# How many VLIW slots does a transformer need, for each size of array?
name: vliw_slots
arch: {base: edge, scratchpad.size_kb: 2048, dma.bandwidth_gb_s: 64}    # so that memory is seldom the limit
workloads: [bert_base]
space:
  matrix.rows: [16, 32, 64, 128]
  matrix.cols: {same_as: matrix.rows}
  vector.slots: {low: 1, high: 8}
sampler: grid
trials: 32
