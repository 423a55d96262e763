# Keeps the weights of the checkpoint with the lowest mean E_val.
kind: early
checkpoints: 24 # measurements over a trial's budget
patience: 12 # checkpoints without a new best, after which the trial ends
