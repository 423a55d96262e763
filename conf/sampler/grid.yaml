# Every combination of the listed values.
kind: grid
wave: 16 # trials asked for, trained and recorded together
