# Ω = Σ γ_q w_q², for model=legendre and model=linear.
kind: tikhonov
gamma: low_order # γ_q = 2^q; high_order for 2^-q; or a list from q = 0
# With model=linear, q counts the encoded columns from 1, in the order of the table.
biases: auto # penalised on synthetic targets, as in the theory, and free on tables
