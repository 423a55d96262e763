kind: f1 # of the rarer of two classes; for more classes, the mean of each against the rest
