"""Which model is better? Tests of two sides."""
