# Every setting at its default. Only `input` and `output.dir` are needed.
input:
  example: digits          # or  path: my_table.csv
  missing: error
model:
  n_components: 10
  kernel: rbf
  gamma: median
  standardize: true
  method: auto
  eigen_solver: auto
  tol: auto
  random_state: 0
compute:
  kernel_storage: auto
  scheduler: threads
  precision: auto
output:
  dir: ../results/defaults
