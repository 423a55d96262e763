kind: cost # the mean cost of the mistakes
costs: {} # what it costs to get a row of each class wrong, as in {Yes:5,No:1}; 1 if left out
