# Exact kernel PCA of 30,000 rows. Their kernel matrix is 7.2 GB; the process stays under 600 MB.
# One triangle of it (1.9 GB) goes to a temporary Zarr store.
input:
  example: swiss_roll
  rows: 30000
model:
  n_components: 10
  kernel: rbf
  gamma: 0.5
  method: exact
compute:
  memory_limit: 600MB
  kernel_storage: zarr
output:
  dir: ../results/quickstart
