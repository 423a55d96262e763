kind: log # −log of the probability given to the true class
