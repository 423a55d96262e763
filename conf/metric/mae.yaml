kind: mae # the mean absolute error
