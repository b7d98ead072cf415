# Each row, projected onto the components and returned to the input's units, as denoised_<column>.
input:
  example: circles
  rows: 3000
model:
  n_components: 24
  gamma: 1.5
denoise:
output:
  dir: ../results/denoise
