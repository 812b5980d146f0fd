"""Simulated runs, which the timings, the calibration and the tests share."""
