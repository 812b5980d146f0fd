"""The sizes past which we refuse, rather than exhaust the machine."""

from episodic_cm.core import Array

MAX_CLASSES = 1_000_000
MAX_DENSE_CLASSES = 10_000
MAX_HEATMAP_CLASSES = 2_500
MAX_SEARCH_CLASSES = 2_000
MAX_WAY = 50_000
MAX_INTERACTIVE_CLASSES = 1_000
MAX_KEPT_QUERIES = 100_000_000  # with values or scores
MAX_COUNT = 2**63 - 1


def check_class_count(num_classes: int) -> None:
    """Refuse more classes than a run may have."""
    if num_classes > MAX_CLASSES:
        raise ValueError(
            f"{num_classes:,} classes are more than the limit of {MAX_CLASSES:,}; "
            "declare only the classes under test, with class_ids="
        )


def check_way(way: int) -> None:
    """Refuse more classes than an episode may have."""
    if way > MAX_WAY:
        raise ValueError(
            f"an episode of {way:,} classes is over the limit of {MAX_WAY:,}; for one "
            "test of all classes, use add_queries"
        )


def check_kept_queries(count: int) -> None:
    """Refuse more queries with numbers of their own than a run may keep."""
    if count > MAX_KEPT_QUERIES:
        raise ValueError(
            f"a run keeps values or scores for at most {MAX_KEPT_QUERIES:,} queries, "
            f"not {count:,}; give one value for each episode, and drop scores="
        )


def check_dense(num_classes: int) -> None:
    """Refuse an N x N array that is too large."""
    if num_classes > MAX_DENSE_CLASSES:
        raise ValueError(
            f"a dense view of {num_classes:,} classes is over the limit of "
            f"{MAX_DENSE_CLASSES:,}; use sparse_matrix, per_class() or top_confusions()"
        )


def check_total(counts: Array, name: str) -> None:
    """Refuse non-negative counts whose sum would wrap around in int64."""
    if counts.sum(dtype=float) > MAX_COUNT / 2 and counts.sum(dtype=object) > MAX_COUNT:
        raise ValueError(f"the counts of {name} add up to more than int64 can hold")
