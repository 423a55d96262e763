"""Any torch module, with its members stacked by vmap and differentiated by autograd."""
