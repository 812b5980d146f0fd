"""What the terms of a report mean, for a reader who is new to them."""

from collections.abc import Container, Iterable

from episodic_cm.core.text import capitalized, level
from episodic_cm.stats.metrics.entry import Metric

EPISODES = (
    "The model was tested in episodes. In each, a few classes are on offer (their "
    "number is the way). It sees some labelled examples of each (the supports; their "
    "number is the shot), and must classify further samples (the queries). Two classes "
    "met if they were on offer in the same episode."
)
MATRIX = "A query is one sample that the model had to classify."
PRECISION = "Precision is the share of right answers among those that named the class."
SPECIFICITY = (
    "Specificity is the share of other classes' queries that were not taken for it, "
    "among those that could be."
)
MACRO = (
    "Macro scores are means over the classes that had queries. F1 is the harmonic "
    "mean of a class's precision and recall."
)
_SCORES = (
    "p_pred is the probability that the model gave its own answer. The calibration "
    "error says how far that is from how often such answers are right. The log loss "
    "and the Brier score are low if the true class gets a high probability. For all "
    "three, lower is better."
)
_TOP_5 = "Top-5 is the share of queries whose class was among the five likeliest."
ACCURACY = (
    "Accuracy is the share of queries that the model got right. A 95% confidence "
    "interval (CI) allows for the luck of the draw of what it is over."
)
GROUPS = (
    "A group's recall is the share of its queries that got their own class. The last "
    "column is the share that got a class of another group."
)
ROW_SHARE = "The row share is the count, as a share of all queries of the true class."
_ORDER = (
    "A pair comes first if its rate on this test set is surely high, even before a "
    "pair with a higher but less certain estimate. Among many pairs some look bad by "
    "luck, so these intervals can reach lower than a recall's with the same counts."
)
PAIR_RATE = (
    "A query can be taken only for a class that is on offer in its episode. So "
    f"“counted” gives the mistakes, out of the queries in those episodes. {_ORDER}"
)
RATE = f"“Counted” gives the mistakes, out of all queries of the true class. {_ORDER}"
ONE_WAY = "Every rate holds only for the way that was tested."
SUBJECTS = "A subject is the patient, writer or speaker that a sample comes from."
_OVER = {
    "episodes": "more episodes of this test set",
    "samples": "new samples of the class",
    "subjects": "new subjects, such as patients or writers",
}


def recall(over: str | None) -> str:
    """Explain a recall, and its interval if there is one."""
    text = "Recall is the share of a class's queries that the model got right."
    return f"{text} Its 95% interval holds for {_OVER[over]}." if over else text


def further_metrics(keys: Container[str], values: Iterable[Metric]) -> str:
    """Explain the metrics of a run's scores, given its keys, and the user's values."""
    sentences = [_SCORES] * ("log_loss" in keys) + [_TOP_5] * ("top5_accuracy" in keys)
    if directions := [
        f"{'lower' if each.lower_is_better else 'higher'} is better for {each.name}"
        for each in values
    ]:
        sentences.append(
            "Values are means of numbers that the evaluation code recorded: "
            f"{', '.join(directions)}."
        )
    return " ".join(sentences)


def comparison(metric: Metric) -> str:
    """Explain the verdict of a comparison, and the metric that it is by."""
    unit = " is in percentage points, and" if metric.in_percent else ""
    return (
        f"{capitalized(metric.the_name)} is {metric.meaning}. A difference{unit} comes "
        "with a confidence interval (CI). A small p is evidence that it is not the "
        "luck of the draw. In a paired test, both models answered the same queries."
    )


def differences(a: str, b: str) -> str:
    """Explain the table of classes in a comparison."""
    return (
        "Recall is the share of a class's queries that a model got right. The points, "
        f"and their interval, are {a} minus {b}: plus is good for {a}. A win or a "
        "loss is marked by the adjusted p, which allows for testing all classes."
    )


def changes(is_episodic: bool, false_discovery_rate: float | None) -> str:
    """Explain the tables of changed confusions, and any column of verdicts."""
    text = "In the lists below, a rate is how often a query of the true class "
    text += "was taken for the other"
    if is_episodic:
        text += ", in the episodes that had it on offer"
    text += (
        ". “Errors” counts the mistakes of each model. Each number is rounded on its "
        "own."
    )
    if false_discovery_rate is None:
        return text
    return (
        f"{text} Significant allows for testing many pairs at once, at a "
        f"false-discovery rate of {level(false_discovery_rate)}."
    )
