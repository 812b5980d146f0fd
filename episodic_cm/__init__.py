"""Global confusion matrices, with honest error bars, for few-shot episodes.

The examples in the docstrings assume ``import episodic_cm as ecm``.
"""

from episodic_cm import datasets, distributed
from episodic_cm._version import __version__ as __version__
from episodic_cm.aggregator import EpisodeAggregator, from_predictions, load
from episodic_cm.comparison import Comparison, compare
from episodic_cm.inputs.class_lists import infer_classes
from episodic_cm.matrix import ConfusionMatrix, load_log
from episodic_cm.results import merge
from episodic_cm.results_table import Table, table
from episodic_cm.run_report import Report
from episodic_cm.sampling.pool import Episode
from episodic_cm.sampling.sampler import EpisodeSampler
from episodic_cm.search import ConfusionSearch
from episodic_cm.stats.inference.estimate import Estimate

__all__ = [
    "Comparison",
    "ConfusionMatrix",
    "ConfusionSearch",
    "Episode",
    "EpisodeAggregator",
    "EpisodeSampler",
    "Estimate",
    "Report",
    "Table",
    "compare",
    "datasets",
    "distributed",
    "from_predictions",
    "infer_classes",
    "load",
    "load_log",
    "merge",
    "table",
]

# So that pickles name it here, wherever its code may move.
Estimate.__module__ = __name__
