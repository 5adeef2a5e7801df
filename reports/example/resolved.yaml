name: quickstart
arch:
  name: edge
  clock_mhz: 1000
  node_nm: 16
  cores: 1
  issue_cycles: 1
  matrix: {rows: 32, cols: 32, dataflow: ws, dtype: int8, weight_dtype: null, sparsity: null, accumulator_rows: 1024, 
      overlap: true, depthwise: false, output_stage: false, pack_taps: true, stream_multiple: 1}
  vector:
    slots: 4
    lanes: 32
    registers: 32
    memory_ports: null
    special: [exp, reciprocal, rsqrt]
    latency: {alu: 1, float: 3, load: 3, special: 6, reduce: 6}
  scratchpad: {size_kb: 1024, bytes_per_cycle: null}
  dma: {bandwidth_gb_s: 16, efficiency: 1, latency_ns: 100, burst_bytes: 64, bursts_in_flight: null, memory: lpddr4, 
      interface: true}
compiler: {epilogues: true, layouts: true, reorder: true, residency: true, in_place: true, prefetch: true, 
    double_buffering: true, fusion: true, online_softmax: true, unit_choice: true, hoisting: true, effort: 1}
workloads:
- {model: resnet50, name: resnet50, weight: 1.0}
- {model: mobilenet_v2, name: mobilenet_v2, weight: 1.0}
- {model: bert_base, name: bert_base, weight: 1.0}
space:
  matrix.rows: [8, 16, 32, 64, 128]
  matrix.cols: [8, 16, 32, 64, 128]
  scratchpad.size_kb: [128, 256, 512, 1024, 2048, 4096]
  dma.bandwidth_gb_s: [2, 4, 8, 16, 32, 64]
  vector.slots: [1, 2, 4, 8]
objectives: [area_mm2, throughput_per_s]
constraints: {}
sampler: guided
trials: 60
seed: 0
screening: 140
