# Ten million rows by Nyström, with every eigenvalue within an estimated 0.5%. Memory does not
# depend on the number of rows. For your own data, replace `example` and `rows` by `path`.
input:
  example: swiss_roll
  rows: 10000000
model:
  n_components: 10
  method: nystrom
  approx_tol: 0.005
compute:
  memory_limit: 1GB
output:
  dir: ../results/nystrom_large
  format: zarr
