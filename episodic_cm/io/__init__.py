"""Run files, logs and atomic writes."""
