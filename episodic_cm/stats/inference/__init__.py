"""How sure is a number? Designs, variances and intervals."""
