# edge, priced by another area model. The figures are made up: put your own in their place.
base: edge
area_model:
  # A memory compiler's table of KB against mm2
  scratchpad: cores * interp(scratchpad.size_kb, [128, 512, 2048, 8192], [0.25, 0.85, 3.1, 12])
  # The built-in figure, with a margin for timing closure at a fast clock
  matrix: default * (1.25 if clock_mhz > 1200 else 1)
  # A part that the built-in model lacks
  network: 0.08 * cores * log2(cores)
