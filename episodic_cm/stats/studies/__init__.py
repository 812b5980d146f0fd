"""How do the runs of a whole study compare? The cells of a table, and its bold."""
