"""The statistics of a run, grouped by the question that each part answers.

rates.py, metrics.py   What is the score?
samples/               Which samples fail?
inference/             How sure is it?
pairs/                 What is confused with what?
frames.py              What do users get as tables?
comparing/             Which model is better?
studies/               How do the runs of a whole study compare?

Each part imports only from those above it.
"""
