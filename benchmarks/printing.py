"""Print what was measured, in the form that the docs show."""

import platform


def print_table(header, rows):
    """Print a Markdown table."""
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def print_versions(*modules):
    versions = ", ".join(f"{m.__name__} {m.__version__}" for m in modules)
    print(f"Python {platform.python_version()}, {versions}\n")
