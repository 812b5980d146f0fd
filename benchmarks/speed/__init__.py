"""Timings. Run each as a module: `python -m benchmarks.speed.jobs`."""
