"""Which samples fail? Their mistakes, and those worth showing."""
