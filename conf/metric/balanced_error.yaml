kind: balanced_error # the mean of the classes' error rates
