# A codesign study. Run it with `codesign sweep <this file>`; the results go to reports/<name>.
# name: my-study                  # default: this file's name

arch: edge                        # what the space does not name: a bundled name, a spec file, or its keys
# arch: {base: edge, node_nm: 7, clock_mhz: 1.2 GHz}

workloads:                        # bundled names (`codesign list`), or paths from this file
  - resnet18
  # - {model: encoder.onnx, name: encoder, dims: {sequence: 128}, weight: 2}

space:                            # any architecture key, `batch`, or `compiler.<option>`
  matrix.rows: [8, 16, 32, 64, 128]
  matrix.cols: [8, 16, 32, 64, 128]                      # {same_as: matrix.rows} keeps the array square
  scratchpad.size_kb: {low: 128, high: 4096, log: true}  # 128, 256, 512, ...
  dma.bandwidth_gb_s: [2, 4, 8, 16, 32]
  vector.slots: {low: 1, high: 8}                        # 1, 2, 3, ...; `step` takes larger ones

objectives: [area_mm2, throughput_per_s]    # up to four; also latency_s, energy_j, power_w, dram_bytes, ...
# constraints:
#   area_mm2: {max: 12}
#   encoder.latency_s: {max: 0.02}          # one workload's metric

sampler: guided                   # or nsga2, tpe, random, grid
trials: 60                        # designs to simulate; raise it and run again to extend the study
seed: 0                           # the same seed gives the same study, whatever the number of jobs
verify: false                     # true: run the front's programs, and check their values
