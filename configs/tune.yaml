# Choose the kernel and its width on a sample, by the labels, and then fit all rows.
input:
  example: circles
model:
  n_components: 2
tune:
  kernels: [rbf, laplacian, linear]
  sample_size: 600
output:
  dir: ../results/tune
