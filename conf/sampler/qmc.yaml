# A scrambled Sobol sequence, which covers the space more evenly than random draws.
kind: qmc
wave: 16 # trials asked for, trained and recorded together
