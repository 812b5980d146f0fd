"""Reports: first the figures, then their wording, then text or HTML."""

from episodic_cm.report.report import Report

__all__ = ["Report"]
