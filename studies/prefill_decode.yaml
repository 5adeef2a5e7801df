# One chip for both phases of a language model: what does prefill want, and what does decode?
name: prefill_decode
arch: edge
workloads:
  - {model: smollm2_135m, name: prefill, dims: {sequence: 256}}
  - {model: smollm2_135m, name: decode, dims: {sequence: 1, past: 1024}}
space:
  matrix.rows: [8, 16, 32, 64, 128]
  matrix.cols: {same_as: matrix.rows}
  scratchpad.size_kb: {low: 256, high: 4096, log: true}
  dma.bandwidth_gb_s: [4, 8, 16, 32, 64]
  vector.slots: [2, 4, 8]
objectives: [area_mm2, prefill.latency_s, decode.latency_s]
trials: 60
