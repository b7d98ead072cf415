"""Low-rank approximations of the kernel: landmarks, their feature map, and sums over it."""
