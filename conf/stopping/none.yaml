# Every trial keeps the weights at the end of its budget.
kind: none
checkpoints: 8 # measurements over the budget, for the curves and the pruner
