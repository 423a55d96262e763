kind: xor
n: 100  # noisy draws of the four 0/1 corners
noise_variance: 0.01  # σ²
