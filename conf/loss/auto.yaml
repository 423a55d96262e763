kind: auto # the squared error for numbers, and the log loss for classes
