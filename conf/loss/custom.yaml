kind: custom
function: null # FILE.py:NAME or MODULE:NAME of loss(predictions, targets) in torch, giving each row's loss
