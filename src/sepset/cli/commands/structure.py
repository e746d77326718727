"""The commands that learn a graph without parameters: `bootstrap` and `pag`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

import sepset as ss
from sepset._utils.text import format_columns, format_omitted_count
from sepset.cli.commands.learning import (
    DEFAULT_COLUMNS,
    DEFAULT_SEARCH,
    SEARCH_GROUP,
    ColumnArguments,
    GraphArguments,
    SearchArguments,
    Seed,
)
from sepset.cli.console import (
    UsageError,
    print_diagnostic,
    print_json,
    print_lines,
    show_progress,
    translate_error_keywords,
)
from sepset.cli.data_tables import DEFAULT_TABLE_INPUT, Data, Scheduler, TableInput
from sepset.cli.options import INTEGER, AsJson
from sepset.cli.pictures import save_picture, validate_picture_path
from sepset.errors import format_names
from sepset.learning.options import PagMethod

_PictureOutput = Annotated[str | None, Parameter(alias="-o", metavar="FILE")]


def run_bootstrap(
    data: Data,
    /,
    *,
    resamples: Annotated[int, INTEGER, Parameter(alias="-n")] = 100,
    threshold: Annotated[float, Parameter(metavar="P")] = 0.5,
    output: _PictureOutput = None,
    top: Annotated[int, INTEGER] = 40,
    seed: Seed = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
    columns: ColumnArguments = DEFAULT_COLUMNS,
    search: SearchArguments = DEFAULT_SEARCH,
    table_input: TableInput = DEFAULT_TABLE_INPUT,
) -> None:
    """Learn a graph from each of many resamples of a table, and count how often each arc appears.

    An arc's strength is the fraction of graphs that join its ends, and its direction is the fraction of those
    in which it points this way. Numeric columns stay numbers by default.

    Args:
        resamples: The number of resamples. Default: 100.
        threshold: The minimum strength of an arc in the averaged graph. Default: 0.5.
        output: Draw the averaged graph, with its strengths, in this .svg, .png, .pdf or .dot file.
        top: The number of arcs to print, or 0 for all. Default: 40, or all in JSON.
    """
    if not 0 < threshold <= 1:
        raise UsageError(f"--threshold must be above 0 and at most 1, but got {threshold:g}.")
    validate_picture_path(output, data)
    with translate_error_keywords(), show_progress():
        table, names = table_input.open_table(data, scheduler)
        keywords = columns.to_keywords(names) | search.to_keywords(names)
        strengths = ss.bootstrap(table, resamples, seed=seed, **keywords)
    averaged = strengths.averaged(threshold)
    if output is not None:
        save_picture(ss.draw(averaged, strengths=strengths), output)
    if as_json:
        print_json(strengths.to_dict() | {"averaged": averaged.arcs})
        return
    _print_binned_columns(strengths.binned)
    arcs = strengths.arcs[: top or None]
    rows = [(arc.parent, arc.child, f"{arc.strength:.2f}", f"{arc.direction:.2f}") for arc in arcs]
    print(format_columns([("parent", "child", "strength", "direction"), *rows], right_aligned=[2, 3]))
    if len(arcs) < len(strengths):
        print(format_omitted_count(len(strengths) - len(arcs)))
    print(f"\nArcs of strength at least {threshold:g}: {len(averaged.arcs):,}, from {resamples:,} resamples.")


@Parameter(name="*", group=SEARCH_GROUP)
@dataclass(frozen=True, kw_only=True)
class PagArguments(GraphArguments):
    method: Annotated[
        PagMethod | None,
        Parameter(help="order (the default) corrects an order search by tests, and fci uses tests alone."),
    ] = None


_DEFAULT_PAG_SEARCH = PagArguments()


def run_pag(
    data: Data,
    /,
    *,
    explain: bool = False,
    output: _PictureOutput = None,
    seed: Seed = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
    columns: ColumnArguments = DEFAULT_COLUMNS,
    search: PagArguments = _DEFAULT_PAG_SEARCH,
    table_input: TableInput = DEFAULT_TABLE_INPUT,
) -> None:
    """Learn a partial ancestral graph (PAG): what a table reveals about causes, when some may be hidden.

    An arrowhead at a variable says that it does not cause the other end, a tail says that it does, and a
    circle leaves that open. Numeric columns stay numbers by default.

    Args:
        explain: Say in words what each edge does and does not claim.
        output: Draw the graph in this .svg, .png, .pdf or .dot file.
    """
    validate_picture_path(output, data)
    with translate_error_keywords(), show_progress():
        table, names = table_input.open_table(data, scheduler)
        pag = ss.learn_pag(table, seed=seed, **columns.to_keywords(names) | search.to_keywords(names))
    if output is not None:
        save_picture(ss.draw(pag), output)
    if as_json:
        meanings = {"meanings": [pag.describe_edge(a, b) for a, _, b in pag.edges]} if explain else {}
        print_json(pag.to_dict() | {"binned": pag.binned} | meanings)
        return
    _print_binned_columns(pag.binned)
    print_lines(pag.describe() if explain and pag.edges else str(pag))


def _print_binned_columns(names: Sequence[str]) -> None:
    if names:
        print_diagnostic("note", f"These numeric columns were binned: {format_names(names)}.")
