# Weight decay: Ω = wᵀw.
kind: l2
biases: auto # penalised on synthetic targets, as in the theory, and free on tables
