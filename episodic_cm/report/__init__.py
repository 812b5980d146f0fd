"""Reports: first the figures, then their wording, then text or HTML."""
