"""Which model is better? Tests of two sides, and the cells of a table."""
