"""Files: runs, logs, tables from other programs, and safe writing."""
