"""Run each block of docs/recipes.md on a loop with a known answer."""

import io
import json
import random
import sys
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import (
    RECIPES,
    collect,
    global_labels,
    random_episodes,
    sampled_episodes,
    sklearn_matrix,
    state,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.metrics import f1_score, jaccard_score, recall_score
from tqdm import tqdm

import episodic_cm as ecm
from benchmarks.simulations.studies import Study, simulate

EPISODES = random_episodes(0, 12, range(3, 60, 4), way=5, queries=10)
SUPPORT = np.array([3, 1, 4, 0, 2, 2, 0, 4, 1, 3])


def cook(heading, block=None, **names):
    [code] = RECIPES[heading] if block is None else [RECIPES[heading][block]]
    names["ecm"] = ecm
    exec(code, names)
    return names


def assert_counts(agg, episodes):
    assert agg.num_episodes == len(episodes)
    assert_array_equal(agg.matrix, sklearn_matrix(episodes, agg.class_ids))


@pytest.fixture(params=["numpy", "torch", "jax.numpy"])
def array(request):
    return pytest.importorskip(request.param).asarray


def test_easyfsl(torch, monkeypatch):
    if not find_spec("easyfsl"):
        pytest.skip("needs easyfsl")
    for module in "", ".datasets", ".models", ".models.resnet":
        monkeypatch.setitem(sys.modules, f"torchvision{module}", mock.MagicMock())
    monkeypatch.setattr(torch.utils.data.Sampler, "__init__", lambda *_, **__: None)
    from easyfsl.datasets import FeaturesDataset
    from easyfsl.methods import PrototypicalNetworks
    from easyfsl.samplers import TaskSampler

    embeddings = ecm.datasets.load_omniglot().embeddings.reshape(-1, 64)
    labels = np.repeat(range(114), 20)
    dataset = FeaturesDataset(labels.tolist(), torch.tensor(embeddings), class_names=[])
    sampler = TaskSampler(dataset, n_way=5, n_shot=1, n_query=15, n_tasks=40)
    monkeypatch.setattr("random.sample", random.Random(0).sample)
    tasks = list(sampler)
    loader = torch.utils.data.DataLoader(
        dataset, batch_sampler=tasks, collate_fn=sampler.episodic_collate_fn
    )
    agg = cook("Class list at hand", loader=loader, model=PrototypicalNetworks())["agg"]

    expected = []  # from the sampled indices, without easyfsl's relabelling
    for task in np.reshape(tasks, (40, 5, 16)):
        distances = cdist(embeddings[task[:, 1:].ravel()], embeddings[task[:, 0]])
        expected.append(
            (labels[task[:, 0]], np.repeat(range(5), 15), distances.argmin(1))
        )
    assert_counts(agg, expected)
    assert any(ids != sorted(ids) for ids in agg.episodes()["classes"])


@pytest.mark.parametrize("ids", [range(80, 100), [f"Greek/{n}" for n in range(9)]])
def test_other_ids(array, ids):
    episodes = random_episodes(0, 9, ids, way=5, queries=10)
    loader = [
        (classes.tolist(), array(gt.reshape(5, 2, 1)), array(pred.reshape(5, 2)))
        for classes, gt, pred in episodes
    ]
    names = {class_id: f"class {class_id}" for class_id in [*ids, type(ids[0])(7)]}
    found = cook(
        "Ids that are not 0 to N-1", loader=loader, test_ids=ids, name_of_id=names
    )
    assert_counts(found["agg"], episodes)
    assert found["agg"].class_names[0] == f"class {ids[0]}"


def test_global_ids_per_sample(array):
    episodes = random_episodes(0, 12, range(712, 800))
    loader = []
    for classes, gt, pred in episodes:
        interleaved = np.tile(np.arange(len(classes)), 3)
        scores = np.eye(len(classes))[pred] if len(classes) > 1 else pred
        loader.append(list(map(array, (interleaved, classes[interleaved], gt, scores))))
    assert_counts(cook("Global ids per sample", loader=loader)["agg"], episodes)


def test_flattened_meta_batches(array):
    flat = [(SUPPORT, c[SUPPORT], gt, np.eye(5)[pred]) for c, gt, pred in EPISODES]
    loader = [
        [array(np.concatenate(part)) for part in zip(*flat[n : n + 4], strict=True)]
        for n in (0, 4, 8)
    ]
    found = cook("Flattened meta-batches", loader=loader, batch_size=4, way=5)
    assert_counts(found["agg"], EPISODES)


def test_samplers_that_drop_the_ids(array):
    def make_tasks(dataset):
        assert len(dataset) == 60
        for classes, _, _ in EPISODES:
            images, ids = zip(*(dataset[i][0] for i in classes[SUPPORT]), strict=True)
            yield (images, array(np.array(ids))), array(SUPPORT.astype(np.float32))

    answers = ((array(gt), array(np.eye(5)[pred])) for _, gt, pred in EPISODES)
    found = cook(
        "Samplers that drop the ids",
        dataset=[("image", class_id) for class_id in range(60)],
        make_tasks=make_tasks,
        adapt_and_predict=lambda *_: next(answers),
    )
    assert_counts(found["agg"], EPISODES)


@pytest.mark.parametrize(
    ("relations", "none"), [(["P17", "P26"], "none of the above"), ([17, 26], -1)]
)
def test_none_of_the_above(array, relations, none):
    listed = relations if none != -1 else array(relations)
    loader = [(listed, array([0, 2, 2]), array(np.eye(3)[[2, 1, 2]]))]
    agg = cook("None of the above", 0, loader=loader)["agg"]
    assert_counts(agg, [([*relations, none], [0, 2, 2], [2, 1, 2])])


# Sample 7 is of class 17, which only the first episode offers.
IN_SCOPE_ONCE = [([17, 26], [0, 2], [0, 1]), ([26, 31], [2, 1], [0, 1])]
SAMPLES = [7, 9], [7, 9]


def test_none_of_the_above_with_sample_ids(array):
    loader = [
        (array(relations), array(gt), array(np.eye(3)[pred]), array(samples))
        for (relations, gt, pred), samples in zip(IN_SCOPE_ONCE, SAMPLES, strict=True)
    ]
    agg = cook("None of the above", 1, loader=loader)["agg"]
    assert_counts(agg, [([*c, -1], gt, pred) for c, gt, pred in IN_SCOPE_ONCE])
    errors = agg.per_sample()["errors"].to_dict()
    assert errors == {"7": 0, "7 as none": 1, "9": 0, "9 as none": 1}


def test_none_of_the_above_under_the_samples_own_id_is_told_the_cause():
    episodes = [
        ([*relations, -1], gt, pred, {"query_ids": samples})
        for (relations, gt, pred), samples in zip(IN_SCOPE_ONCE, SAMPLES, strict=True)
    ]
    with pytest.raises(ValueError, match=r'sample 7 .*"none of the above".*second id'):
        collect(episodes)


def share_of_pairs_in_order(positives, negatives):
    """Return the AUROC by its definition."""
    return np.mean(positives[:, None] > negatives)


def test_an_open_set_test(array):
    rng, loader, aurocs = np.random.default_rng(0), [], []
    for classes, gt, pred in EPISODES:
        known, unknown = rng.normal(0, 1, 10), rng.normal(1, 1, 4)
        labels, scores = np.r_[5, 6, gt, 5, 7], np.eye(5)[np.r_[0, 1, pred, 2, 3]]
        outlier_scores = np.r_[unknown[:2], known, unknown[2:]]
        loader.append(list(map(array, (classes, labels, scores, outlier_scores))))
        aurocs.append(share_of_pairs_in_order(unknown, known))
    found = cook("An open-set test", loader=loader)
    assert_counts(found["agg"], EPISODES)
    accuracy = np.mean([gt == pred for _, gt, pred in EPISODES])
    assert found["accuracy"].mean == pytest.approx(accuracy)
    expected = stats.ttest_1samp(aurocs, 0).confidence_interval()
    assert (found["auroc"].low, found["auroc"].high) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("leads", "lead_at_threshold", "share", "accuracy"),
    [
        ([1, 2, 3, 4, 5, 6, 7, 8, 9, 10], 3, 8 / 10, 6 / 8),
        ([1, 3, 3, 4, 5, 6, 7, 8, 9, 10], 3, 9 / 10, 6 / 9),
        ([18, 19, 20, 21, 22, 23, 24, 25, 26, 27], np.inf, 1, 7 / 10),
    ],
)
def test_answering_only_when_sure(array, leads, lead_at_threshold, share, accuracy):
    logits, gt = np.c_[leads, [0.0] * 10], np.array([0, 1, 1, 0, 0, 0, 0, 1, 0, 0])
    loader = [([7 + n, 3], array(gt[n::2]), array(logits[n::2])) for n in range(2)]
    found = cook("Answering only when sure", loader=loader)
    assert found["threshold"] == pytest.approx(1 / (1 + np.exp(-lead_at_threshold)))
    assert (found["share"], found["accuracy"]) == (share, accuracy)


def segmented(torch, seed):
    """Return a loader like HSNet's, and the episodes that it stands for."""
    rng, loader, episodes = np.random.default_rng(seed), [], []
    for class_id in 0, 8, 0, 3:
        mask, ignored = rng.integers(2, size=(2, 8, 8), dtype=np.uint8)
        predicted, kept = rng.integers(2, size=(8, 8)), ignored == 0
        # Before HSNet's evaluator, after it, and on COCO.
        given = torch.tensor(ignored * (255.0 if class_id else 1))
        if class_id == 3:
            given, kept = None, mask >= 0
        logits = torch.tensor(np.array([1 - predicted, predicted]) + rng.random((8, 8)))
        masks = torch.tensor(mask).float(), given, logits
        loader.append([torch.tensor(class_id), *masks])
        episodes.append(([0, class_id + 1], mask[kept], predicted[kept]))
    return loader, episodes


def test_segmentation(torch):
    loaders, of_methods = zip(*(segmented(torch, seed) for seed in (0, 1)), strict=True)
    found = cook("Segmentation", 0, loaders=dict(enumerate(loaders)))
    means = found["table"].cells["mean"]
    for agg, mean_iou, episodes in zip(found["runs"], means, of_methods, strict=True):
        assert_counts(agg, episodes)
        true, pred = global_labels(episodes)
        expected = jaccard_score(true, pred, labels=[1, 4, 9], average="macro")
        assert mean_iou == pytest.approx(expected)


def test_a_dice_score_for_each_scan(array):
    masks = np.random.default_rng(0).integers(2, size=(9, 2, 3, 8, 8), dtype=np.uint8)
    masks[4] = 0
    scans = [(1 + n % 2, *map(array, pair)) for n, pair in enumerate(masks)]
    found = cook("Segmentation", 1, scans=scans)
    dice = [f1_score(*pair.reshape(2, -1), zero_division=1) for pair in masks]
    expected = stats.ttest_1samp(dice, 0).confidence_interval()
    assert (found["mean_dice"].low, found["mean_dice"].high) == pytest.approx(expected)
    assert found["worst_scans"].index.tolist() == np.argsort(dice)[:5].tolist()


def test_sample_ids(array):
    episodes = sampled_episodes(0, 9)
    images = np.random.default_rng(0).random((54, 1, 4, 4))
    loader = [
        list(
            map(
                array, (ids["support_ids"], ids["query_ids"], ids["support_labels"], gt)
            )
        )
        for _, gt, _, ids in episodes
    ]
    model = mock.Mock(side_effect=[array(pred) for _, _, pred, _ in episodes])
    class_of = array(np.arange(54) // 9)
    found = cook(
        "Sample ids",
        loader=loader,
        model=model,
        images=array(images),
        class_of=class_of,
    )
    assert found["agg"] == collect(episodes)


FEATURES = ecm.datasets.load_omniglot().embeddings.reshape(-1, 64)
LABELS = np.repeat(range(114), 20)


def one_shot_model(support, _, query):
    return -cdist(query, support)


def expected_of(sampler):
    return [
        (
            e.classes,
            e.gt,
            cdist(FEATURES[e.query_ids], FEATURES[e.support_ids]).argmin(1),
        )
        for e in sampler
    ]


def test_the_sampler_and_the_search():
    names = {"labels": LABELS, "x": FEATURES, "model": one_shot_model}
    agg = cook("Let the library draw the episodes", **names)["agg"]
    assert_counts(agg, expected_of(ecm.EpisodeSampler(LABELS)))
    top = cook("Finding the worst confusions", **names)["top"]
    assert [102, 38] in top[["true", "pred"]].to_numpy().tolist()  # o for omicron


def test_loading_images_in_workers(torch):
    sampler = ecm.EpisodeSampler(LABELS, episodes=9)
    dataset = torch.utils.data.TensorDataset(torch.tensor(FEATURES))
    names = {"sampler": sampler, "dataset": dataset, "model": one_shot_model}
    found = cook("Loading images in workers", workers=0, **names)
    assert_counts(found["agg"], expected_of(sampler))
    prepare = pytest.importorskip("accelerate.data_loader").prepare_data_loader
    ranks = [prepare(found["loader"], None, 2, rank) for rank in range(2)]
    handed = [episode.id for loader in ranks for episode, _, _ in loader]
    assert (len(handed), set(handed)) == (10, {episode.id for episode in sampler})


def test_base_and_novel_classes():
    loader = [
        ([7, 9], [0, 1, 2, 3], np.eye(4)[[0, 1, 2, 0]]),
        ([9, 8], [0, 2], np.eye(4)[[1, 3]]),
    ]
    found = cook(
        "Base and novel classes", 0, loader=loader, base_ids=[0, 1], novel_ids=[7, 8, 9]
    )
    assert found["recalls"].to_dict() == {"base": 2 / 3, "novel": 1 / 3}
    assert found["harmonic_mean"].mean == pytest.approx(4 / 9)


def test_a_table_of_base_novel_and_harmonic_mean():
    rng, runs, expected = np.random.default_rng(0), [], {}
    true, groups = np.repeat(range(4), [50, 20, 10, 30]), ["base"] * 2 + ["novel"] * 2
    for dataset, method, seed in product(["CUB", "Cars"], ["A", "B"], range(3)):
        pred = np.where(rng.random(110) < 0.7, true, rng.integers(4, size=110))
        place = {"method": method, "dataset": dataset, "seed": seed}
        runs.append(ecm.EpisodeAggregator(4, class_groups=groups, metadata=place))
        runs[-1].add_queries(true, pred)
        base, novel = (
            recall_score(true, pred, labels=labels, average="micro")
            for labels in ([0, 1], [2, 3])
        )
        scores = {"Base": base, "Novel": novel, "HM": stats.hmean([base, novel])}
        for measure, score in scores.items():
            expected.setdefault((dataset, method, measure), []).append(score)
    cells = cook("Base and novel classes", 1, runs=runs)["table"].cells
    means = cells.set_index(["dataset", "method", "measure"])["mean"].to_dict()
    assert means == pytest.approx({key: np.mean(v) for key, v in expected.items()})
    latex = Path("base_to_novel.tex").read_text("utf-8")
    assert "Base & Novel & HM & Base & Novel & HM" in latex


def test_incremental_sessions():
    true = np.repeat([0, 1, 1, 2], 50)
    answers = {
        "A": ([0, 1, 1], [0, 1, 1, 1]),
        "B": ([0, 1, 1], [0, 1, 0, 1]),
    }
    results = []
    for method, sessions in answers.items():
        for session, pred in enumerate(sessions):
            ids = np.arange(50 * len(pred))
            classes = range(2 + session)
            results.append(
                (method, session, classes, true[ids], np.repeat(pred, 50), ids)
            )
    found = cook("Incremental sessions", results=results)
    cells = found["table"].cells.set_index(["session", "method"])
    assert cells.loc[1, "mean"].to_dict() == {"A": 0.75, "B": 0.5}
    assert cells.loc["Average", "mean"].to_dict() == {"A": 0.875, "B": 0.75}
    assert cells.loc["Average", "best"].to_dict() == {"A": True, "B": False}
    assert found["forgetting"] == pytest.approx({"A": 0, "B": (0 + 1 / 2) / 2})


def test_all_classes_on_offer():
    names = {"labels": LABELS, "x": FEATURES, "model": one_shot_model}
    agg = cook("All classes on offer", **names)["agg"]
    sampler = ecm.EpisodeSampler(LABELS, way=len(set(LABELS)), queries=2, episodes=50)
    assert_counts(agg, expected_of(sampler))


def test_a_fixed_split_over_seeds():
    right = {"ours": [18, 17, 19], "baseline": [12, 14, 11]}
    results = [
        (m, seed, np.arange(20) >= n) for m in right for seed, n in enumerate(right[m])
    ]
    results = [(m, seed, wrong.astype(int)) for m, seed, wrong in results]
    found = cook("A fixed split over seeds", results=results, y_true=[0] * 20)
    assert found["table"].cells["best"].tolist() == [True, False]
    over_trainings = stats.ttest_ind(*right.values(), equal_var=False).pvalue
    assert over_trainings < found["verdict"].p_value < 0.05


def test_a_csv_of_predictions():
    Path("predictions.csv").write_text(
        "task,file,label,guess\n0,a.png,NA,EU\n0,b.png,EU,EU\n"
    )
    assert cook("A CSV of predictions")["agg"].mistakes().to_numpy()[
        0, :4
    ].tolist() == [0, "a.png", "NA", "EU"]


def test_logging():
    screen, logger = io.StringIO(), mock.Mock()
    cook("Logging", progress=tqdm(EPISODES, file=screen), logger=logger)
    assert (
        str(collect(EPISODES).episode_accuracy()) in screen.getvalue().split("\r")[-1]
    )
    logger.log.assert_called_once_with(collect(EPISODES).metrics())


def test_checkpoint_and_resume():
    episodes = random_episodes(0, 250)
    loader = [(classes, pred, gt) for classes, gt, pred in episodes]
    answers = [pred for _, _, pred in episodes]
    crashing = mock.Mock(side_effect=[*answers[:230], MemoryError])
    with pytest.raises(MemoryError):
        cook("Checkpoint and resume", seeded_loader=loader, model=crashing)
    model = mock.Mock(side_effect=lambda task: task)
    cook("Checkpoint and resume", seeded_loader=loader, model=model)
    assert model.call_count == 50
    assert state(ecm.load("run.npz")) == state(collect(episodes, range(250)))


def test_separate_jobs():
    collect(EPISODES[:5]).save("job0.npz")
    collect(EPISODES[5:]).save("job1.npz")
    assert_counts(cook("Several processes")["agg"], EPISODES)


def test_replacing_scikit_learn():
    found = cook("Replacing scikit-learn", loader=random_episodes(0, 9, range(20)))
    assert found["total"].any()
    assert_array_equal(found["agg"].matrix, found["total"])


def test_in_context_classification_after_a_crash():
    labels = [name for name in ("Sport", "food", "rain", "money") for _ in range(5)]
    texts = [f"{n} {label}" for n, label in enumerate(labels)]

    def ask(prompt):
        number, label = prompt.splitlines()[-2].split()
        return "I cannot say." if int(number) % 5 == 0 else f" {label.upper()}."

    calls = iter(range(100))
    crashing = mock.Mock(side_effect=lambda prompt: (next(calls), ask(prompt))[1])
    names = {"labels": labels, "texts": texts}
    with pytest.raises(StopIteration):
        cook("In-context classification", ask=crashing, **names)
    resumed = mock.Mock(side_effect=ask)
    agg = cook("In-context classification", ask=resumed, **names)["agg"]
    assert (agg.num_episodes, resumed.call_count) == (40, 24 * 6)
    sampler = ecm.EpisodeSampler(labels, way=3, shot=2, queries=2, episodes=40)
    refused = np.mean([episode.query_ids % 5 == 0 for episode in sampler])
    assert agg.metrics()["no_answer_rate"] == pytest.approx(refused)
    assert agg.metrics()["accuracy"] == pytest.approx(1 - refused)


def test_a_patient_study():
    def nearest(used):
        return lambda support, labels, query: labels[
            cdist(query[:, :used], support[:, :used]).argmin(axis=1)
        ]

    names = {"labels": LABELS[:200], "x": FEATURES, "patient_of": np.arange(200) % 20}
    found = cook("Patients", ours=nearest(64), baseline=nearest(2), **names)
    verdict = found["verdict"]
    assert (verdict.paired, verdict.difference.over) == (True, "subjects")
    assert verdict.difference.low > 0
    assert found["agg"].report().to_dict()["episodes_with_a_subject_twice"] == 0


def test_imbalanced_queries():
    agg = cook("Imbalanced queries", labels=LABELS, x=FEATURES, model=one_shot_model)[
        "agg"
    ]
    sampler = ecm.EpisodeSampler(LABELS, queries=10, dirichlet=2.0)
    assert_counts(agg, expected_of(sampler))
    assert len(set(np.bincount(sampler[0].gt))) > 1


def test_episodes_for_another_codebase():
    def other_program(source, target):
        with Path(target).open("w") as file:
            for task in map(json.loads, Path(source).read_text().splitlines()):
                distances = cdist(
                    *(FEATURES[task[k]] for k in ("query_ids", "support_ids"))
                )
                print(
                    json.dumps(task | {"pred": distances.argmin(1).tolist()}), file=file
                )

    found = cook(
        "Episodes for another codebase",
        labels=LABELS,
        run_the_other_program=other_program,
    )
    assert_counts(found["agg"], expected_of(ecm.EpisodeSampler(LABELS)))


def test_one_fixed_test_set():
    item = np.arange(50)
    loader = [(x, 0 * x, x) for x in np.array_split(item, 4)]
    models = {"ours": lambda x: 1 * (x < 2), "baseline": lambda x: 1 * (x < 10)}
    found = cook("One fixed test set", names=["no", "yes"], loader=loader, **models)
    assert found["verdict"].p_value == pytest.approx(2 / 2**8)


def test_the_main_table_and_its_figure():
    runs = simulate(Study(data_sets=2, shots=2, seeds=3), 0)
    found = cook("The main table and its figure", runs=runs)
    assert [ax.get_title() for ax in found["axes"]][-1] == "Average"
    assert Path("results.tex").read_text("utf-8") == found["table"].to_latex()
    assert Path("shots.pdf").exists()
    means = found["table"].cells["mean"][:8].to_numpy().reshape(2, 2, 2)  # data first
    assert_array_equal(
        found["ranks"], stats.rankdata(-means, axis=2).mean(axis=0).ravel()
    )


def test_an_auroc_for_each_fold():
    rng, results, aurocs = np.random.default_rng(0), [], np.zeros((2, 5))
    for method, fold in np.ndindex(aurocs.shape):
        true = np.repeat([0, 1], [30, 10 + fold % 2])
        p = (rng.random(len(true)) + 0.2 * (1 + method) * true) / 1.4
        results.append((method, fold, true, p, 100 * fold + np.arange(len(true))))
        aurocs[method, fold] = share_of_pairs_in_order(p[30:], p[:30])
    table = cook("An AUROC for each fold", results=results)["table"]
    means, stds = aurocs.mean(axis=1), aurocs.std(axis=1, ddof=1)
    assert_allclose(table.cells[["mean", "std"]].T, [means, stds])
    assert f"{means[0]:.3f} ± {stds[0]:.3f}" in table.to_markdown(digits=3)
    paired = stats.ttest_rel(*aurocs).pvalue
    assert table.cells["p_adjusted"][0] == pytest.approx(paired)


def test_seeds_that_only_redraw_the_episodes():
    runs = simulate(Study(data_sets=1, seeds=3, seed_draws=True, episodes=20), 0)
    found = cook("Seeds that only redraw the episodes", runs=runs, ours=runs[:3])
    assert found["table"].cells["n"].tolist() == [60, 60]
    assert found["agg"].num_episodes == 60


def test_cached_features(torch):
    labels = np.arange(80) % 8
    x = np.random.default_rng(0).normal(size=(80, 8)) + 2 * np.eye(8)[labels]
    made = cook("Cached features", torch=torch, x=torch.tensor(x), labels=labels)
    episodes = []
    for each in made["sampler"]:
        supports = (each.support_ids[each.support_labels == k] for k in range(5))
        distances = cdist(x[each.query_ids], [x[ids].mean(axis=0) for ids in supports])
        episodes.append((each.classes, each.gt, distances.argmin(axis=1)))
    assert_counts(made["agg"], episodes)
