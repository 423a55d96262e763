kind: loss # E_val itself
