# The classic recipe: store the kernel in Zarr, centre it, and run scipy.sparse.linalg.eigsh on it.
# The store is kept, for scalekpca.open_kernel and for later runs on the same rows.
input:
  example: circles
  rows: 10000
model:
  n_components: 4
  gamma: 1.0
  eigen_solver: arpack
compute:
  kernel_storage: zarr
  work_dir: ../results/zarr_eigsh/work
output:
  dir: ../results/zarr_eigsh
  format: zarr
