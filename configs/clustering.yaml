# Two concentric rings, told apart by kernel k-means.
input:
  example: circles
  rows: 1000000
model:
  n_components: 2
  gamma: 1.5               # about four times the median rule, under which the rings do not separate
clustering:
  n_clusters: 2
compute:
  memory_limit: 1GB
output:
  dir: ../results/clustering
