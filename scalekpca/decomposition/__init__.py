"""Kernel PCA itself. `route` picks the covariance, the exact method or Nyström."""
