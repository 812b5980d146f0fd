"""The command line, and its demo."""

import argparse
import io
import json
import sys
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NoReturn, get_args

import numpy as np

import episodic_cm as ecm
from episodic_cm.aggregator import EpisodeAggregator, load
from episodic_cm.core import Id
from episodic_cm.datasets import load_omniglot, omniglot_episodes, omniglot_image
from episodic_cm.inputs.arrays import as_int
from episodic_cm.inputs.count_tables import refuse_moved_names
from episodic_cm.io.archive import parse_npy
from episodic_cm.io.files import errors_with_path, save_figure
from episodic_cm.io.log import read_text
from episodic_cm.results import Results, Scope, run_of

_EXPECTED = ImportError, MemoryError, OSError, RuntimeError, TypeError, ValueError
_METADATA = {"data": "Omniglot", "model": "Conv-4 protonet", "shot": 1}
_METRIC = "such as macro_f1, 'accuracy[novel]', or the name of a value"
_POOL = "keys, such as a seed, that only redraw the episodes"
_DESCRIBE = "print a paragraph for a paper instead"


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe may lack some characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = _parser().parse_args(argv)
        _refuse_overwriting_input(args)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            args.command(args)
    except _EXPECTED as error:
        _say("error", str(error) or type(error).__name__)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _report(args: argparse.Namespace) -> None:
    [results] = _load(args)
    report = results.report()
    if args.output:
        report.to_html(args.output)
    if args.json:
        print(json.dumps(report.to_dict(), indent=2))
    else:
        print(report.describe() if args.describe else report)


def _estimate(args: argparse.Namespace) -> None:
    [results] = _load(args)
    if not isinstance(results, EpisodeAggregator):
        raise ValueError("intervals need a run (.npz), and not a matrix or a log")
    for metric in args.metric:
        print(f"{metric}: {results.estimate(metric, args.confidence, over=args.over)}")
    if args.half_width is not None:
        needed = results.episodes_for(args.half_width, args.confidence)
        draws = "episodes" if results.num_episodes > 1 else "samples"
        print(f"A half-width of {args.half_width:g} takes {needed:,} {draws} in all.")


def _plot(args: argparse.Namespace) -> None:
    [results] = _load(args)
    classes: list[Id] | None = None
    if args.classes:
        id_of = {str(class_id): class_id for class_id in results.class_ids}
        classes = [id_of.get(text, text) for text in args.classes]
    from matplotlib import colors

    norms = {
        "log": colors.LogNorm(vmax=args.vmax),
        "sqrt": colors.PowerNorm(0.5, 0, args.vmax),
    }
    ax = results.plot(
        None if args.normalize == "none" else args.normalize,
        classes=classes,
        norm=norms.get(args.norm),
        vmax=None if args.norm else args.vmax,
        top=args.top,
        order=args.order,
        annotate=args.annotate,
        fmt=args.fmt,
        split_colors=args.split_colors,
        cmap=args.cmap,
        title=args.title,
        width=args.width,
    )
    save_figure(ax, args.output)


def _compare(args: argparse.Namespace) -> None:
    a, b = _load(args)
    result = ecm.compare(a, b, metric=args.metric, **_test_options(args))
    needed = None if args.gap is None else result.episodes_for(args.gap)
    if args.output:
        result.to_html(args.output)
    print(result.describe() if args.describe else result)
    if needed:
        draws = "episodes" if a.num_episodes > 1 else "samples"
        print(f"\nA gap of {args.gap:g} takes {needed:,} {draws} for each run.")


def _table(args: argparse.Namespace) -> None:
    wants_figure = args.plot or args.output or args.panels or args.width
    if wants_figure and not (args.plot and args.output):
        raise ValueError("a figure needs both --plot KEY and -o FILE")
    table = ecm.table(
        _load(args),
        rows=args.row_keys,
        columns=args.columns,
        across=args.across,
        pool=args.pool,
        compete=args.compete,
        average=args.average,
        spread=args.spread,
        metric=args.metric if args.metric[1:] else args.metric[0],
        **_test_options(args),
    )
    if args.plot:
        axes = table.plot(args.plot, panels=args.panels, width=args.width)
        save_figure(np.ravel(np.array(axes))[0], args.output)
    forms = {
        "text": table.__repr__,
        "latex": table.to_latex,
        "markdown": table.to_markdown,
    }
    if args.format != "text" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # it is the content of a file
    print(table.describe() if args.describe else forms[args.format]().rstrip())


def _test_options(args: argparse.Namespace) -> dict[str, Any]:
    names = "confidence", "over", "paired"
    return {name: getattr(args, name) for name in names}


def _samples(args: argparse.Namespace) -> None:
    from episodic_cm.report import run_wording, summary, terminal
    from episodic_cm.report.sections import Naming

    [results] = _load(args)
    run = run_of(results)
    rows = summary.suspect_records(run, as_int(args.top, "--top", minimum=1))
    if args.json:
        print(json.dumps(rows, indent=2))
    else:
        section = run_wording.suspects(run, rows, Naming(run.classes, is_html=False))
        # An id is often a path, which is of use only if it is whole.
        text = terminal.render([section], cut_names=False)
        print(text if rows else "No sample was mistaken.")


def _merge(args: argparse.Namespace) -> None:
    merged = ecm.merge(_load(args), pool=args.pool)
    if isinstance(merged, ecm.EpisodeAggregator):
        merged.save(args.output)
    else:
        merged.save_log(args.output)
    print(f"Wrote {merged!r} to {args.output}")


def _demo(args: argparse.Namespace) -> None:
    run_demo(args.output, args.episodes)


def _load(args: argparse.Namespace) -> list[Any]:
    loaded = [_load_file(path, args.encoding, args.rows) for path in args.files]
    if args.names:
        names, ids = _read_names(args.names, args.encoding), loaded[0].class_ids
        if len(names) != len(ids):
            raise ValueError(
                f"{args.names} has {len(names)} names, but {args.files[0]} has "
                f"{len(ids)} classes; give one name a line, in matrix order"
            )
        for results in loaded:
            own = run_of(results).classes
            results.class_names = dict(zip(ids, names, strict=True))
            refuse_moved_names(own, tuple(results.class_names), str(args.names))
    return loaded


def _load_file(path: Path, encoding: str, rows: Literal["true", "pred"]) -> Results:
    suffix = path.suffix.lower()
    if suffix not in (".npz", ".npy"):
        return ecm.load_log(path, encoding=encoding, rows=rows)
    if suffix == ".npz":
        if rows != "true":
            raise ValueError(
                f"{path} is a run, whose rows are true classes; drop --rows"
            )
        return ecm.load(path)
    with errors_with_path(path):
        counts = parse_npy(path.read_bytes())
        return ecm.ConfusionMatrix(counts if rows == "true" else counts.T)


def _read_names(path: Path, encoding: str) -> list[str]:
    with errors_with_path(path):
        lines = read_text(path, encoding).splitlines()
    return [line.strip() for line in lines if line.strip()]


def _refuse_overwriting_input(args: argparse.Namespace) -> None:
    if args.output and args.output.exists():
        for path in filter(None, [*args.files, args.names]):
            if args.output.samefile(path):
                raise ValueError(f"{args.output} is an input; choose another output")


def _say(kind: str, message: object) -> None:
    print(f"episodic-cm: {kind}:", *str(message).split(), file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see `{self.prog} --help`")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="episodic-cm", description=ecm.__doc__)
    parser.add_argument("--version", action="version", version=ecm.__version__)
    parser.set_defaults(files=[], names=None, output=None, rows="true")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any, purpose: str, files: int | str = 0) -> Any:
        name = function.__name__.lstrip("_")
        sub = commands.add_parser(name, help=purpose, description=purpose)
        sub.set_defaults(command=function)
        if files:
            kinds = "a run (.npz)"
            if name not in ("compare", "estimate", "samples", "table"):
                kinds += ", a matrix (.npy) or a log"
                sub.add_argument(
                    "--rows",
                    choices=["true", "pred"],
                    default="true",
                    help="the classes that a matrix has as rows",
                )
            sub.add_argument(
                "files", metavar="FILE", nargs=files, type=Path, help=kinds
            )
            sub.add_argument(
                "--names", metavar="FILE", type=Path, help="class names, one a line"
            )
            sub.add_argument(
                "--encoding", default="utf-8-sig", help="of logs and names"
            )
        return sub.add_argument

    option = command(_report, "summarise a run or a matrix", files=1)
    option("--json", action="store_true", help="print JSON instead of text")
    option("--html", dest="output", metavar="OUT", type=Path, help="also write a page")
    option("--describe", action="store_true", help=_DESCRIBE)

    option = command(_estimate, "give metrics of a run with their intervals", files=1)
    option("--metric", nargs="+", default=["episode_accuracy"], help=_METRIC)
    option("--confidence", type=float, default=0.95)
    option("--over", choices=get_args(Scope), help="what the intervals hold for")
    option("--half-width", type=float, help="say how many episodes give it, as 0.005")

    option = command(_plot, "draw the heatmap", files=1)
    option("-o", "--output", type=Path, required=True, help="a .png, .pdf or .svg file")
    option(
        "--normalize", choices=["true", "pred", "all", "pair", "none"], default="true"
    )
    option("--classes", metavar="ID", nargs="+", help="show only these ids or names")
    option("--top", metavar="N", type=int, help="show the N most confused classes")
    option("--order", choices=["matrix", "recall", "group", "cluster"])
    option("--annotate", action=argparse.BooleanOptionalAction, help="numbers in cells")
    option(
        "--split-colors", action=argparse.BooleanOptionalAction, help="an error scale"
    )
    option("--vmax", type=float, help="the top of the colour scale")
    option("--cmap", help="a matplotlib colour map")
    option("--norm", choices=["log", "sqrt"], help="a scale that shows small rates")
    option("--fmt", help="the format of the numbers, such as .0%%")
    option("--width", metavar="INCHES", type=float, help="of the whole figure")
    option("--title")

    option = command(_table, "arrange runs by their metadata", files="+")
    option("--rows", dest="row_keys", metavar="KEY", nargs="+", required=True)
    option("--columns", metavar="KEY", nargs="+")
    option(
        "--across", metavar="KEY", nargs="+", help="what the runs of a cell differ in"
    )
    option("--pool", metavar="KEY", nargs="+", help=_POOL)
    option("--compete", metavar="KEY", nargs="+", help="whose values compete for bold")
    option("--average", metavar="KEY", help="a column key to add the mean over")
    option("--spread", choices=["interval", "std"], default="interval", help="the ±")
    option("--plot", metavar="KEY", help="also draw the cells against this key")
    option("--panels", metavar="KEY", help="draw a panel for each of its values")
    option("--width", metavar="INCHES", type=float, help="of the whole figure")
    option("-o", "--output", type=Path, help="the figure: a .png, .pdf or .svg file")
    option("--metric", nargs="+", default=["episode_accuracy"], help=_METRIC)
    option("--confidence", type=float, default=0.95)
    option("--over", choices=get_args(Scope), help="what ± and bold hold for")
    option(
        "--paired", action=argparse.BooleanOptionalAction, help="match runs by --across"
    )
    option("--format", choices=["text", "latex", "markdown"], default="text")
    option("--describe", action="store_true", help=_DESCRIBE)

    option = command(_compare, "test whether two runs differ", files=2)
    option("--metric", default="episode_accuracy", help=_METRIC)
    option("--confidence", type=float, default=0.95)
    option("--over", choices=get_args(Scope), help="what the verdict holds for")
    option("--paired", action=argparse.BooleanOptionalAction, help="same episodes")
    option("--gap", type=float, help="say how many episodes would show it, as 0.01")
    option("--describe", action="store_true", help=_DESCRIBE)
    option("--html", dest="output", metavar="OUT", type=Path, help="also write a page")

    option = command(_samples, "list the samples that were wrong most often", files=1)
    option("--top", metavar="N", type=int, default=20, help="how many (20)")
    option("--json", action="store_true", help="print JSON instead of text")

    option = command(_merge, "combine the parts of one evaluation", files="+")
    option("-o", "--output", type=Path, required=True, help=".npz for runs, else a log")
    option("--pool", metavar="KEY", nargs="+", help=_POOL)

    option = command(_demo, "test a bundled model on real Omniglot episodes")
    option("-o", "--output", metavar="FOLDER", type=Path, default="episodic-cm-demo")
    option("--episodes", type=int, default=15_000)
    return parser


def run_demo(folder: Path, num_episodes: int) -> None:
    """Test the bundled model, print the report, and write the results to `folder`."""
    if (folder / "run.npz").exists() and load(folder / "run.npz").metadata != _METADATA:
        raise ValueError(f"{folder} holds a run.npz of your own; choose another folder")
    data = load_omniglot()
    as_int(num_episodes, "--episodes", minimum=1)
    episodes = omniglot_episodes(num_episodes, way=5, shot=1, with_ids=True)
    folder.mkdir(parents=True, exist_ok=True)
    agg = EpisodeAggregator(
        num_classes=len(data.class_names),
        class_names=data.class_names,
        class_groups=data.class_groups,
        metadata=_METADATA,
    )
    for episode_classes, gt, pred, ids in episodes:
        agg.add_episode(episode_classes, gt, pred, **ids)

    print(agg.report())
    agg.save(folder / "run.npz")
    agg.save_log(folder / "confusion_matrix_log.txt")
    save_figure(agg.plot(), folder / "heatmap.png")
    save_figure(agg.plot("pair", top=12), folder / "most_confused.png")
    save_figure(agg.plot_confusions(), folder / "confusions.png")
    # The drawing with the most errors makes a stripe across its row of the heatmap.
    suspects = agg.plot_samples(omniglot_image)
    save_figure(suspects[0], folder / "suspect_samples.png")
    id_of = {name: class_id for class_id, name in data.class_names.items()}
    cell = agg.plot_samples(
        omniglot_image, 6, true=id_of["Latin o"], pred=id_of["Greek ο"]
    )
    save_figure(cell.flat[0], folder / "latin_o_as_omicron.png")
    print(f"\nThe run, its log and the figures are in {folder}")
    if find_spec("plotly"):
        agg.report().to_html(folder / "report.html", show=omniglot_image)
        print(f"Open {folder / 'report.html'} to explore it.")
    else:
        print("With plotly installed, the demo also writes a page to explore.")
