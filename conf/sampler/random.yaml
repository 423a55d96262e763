# Independent draws.
kind: random
wave: 16 # trials asked for, trained and recorded together
