# Every trial keeps the weights at the end of its budget.
kind: none
checkpoints: 6 # measurements over the budget, for the curves and the pruner
