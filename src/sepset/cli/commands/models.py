"""The commands that list, inspect, draw, convert and edit models.

They are `examples`, `info`, `dsep`, `draw`, `convert`, `discretize` and `serve`. Drawing and the workbench
are imported on use, so that the other commands start quickly.
"""

from __future__ import annotations

import errno
import io
import os
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import sepset as ss
from sepset._utils.text import format_columns, join_truncated
from sepset._utils.warning_reports import collect_warnings
from sepset.cli.console import (
    STANDARD_STREAM,
    UsageError,
    get_data_stream,
    print_diagnostic,
    print_json,
    print_lines,
    print_result,
    show_progress,
    translate_advice,
    translate_format_errors,
)
from sepset.cli.evidence import NO_EVIDENCE, EvidenceArguments, Interventions, parse_interventions
from sepset.cli.options import (
    DEFAULT_MODEL_INPUT,
    INTEGER,
    AsJson,
    Model,
    ModelInput,
    Names,
    Output,
    is_diagram,
    parse_variable_names,
    validate_model_output_path,
    validate_output_path,
)
from sepset.cli.process import raise_on_signals
from sepset.formats import AnyModel
from sepset.formats.registry import WRITABLE_FORMATS
from sepset.model.cpds.table import format_large_integer

if TYPE_CHECKING:
    from sepset.workbench.session import Session

_MAX_LISTED_NAMES = 8
_MAX_PORT = 65535


def run_examples(*, as_json: AsJson = False) -> None:
    """List the built-in examples. Any command takes an example's name in place of a model file."""
    models: list[Any] = [ss.examples.load_any_example(name) for name in ss.examples.ALL_EXAMPLES]
    kinds = dict.fromkeys(ss.examples.DIAGRAM_EXAMPLES, "diagram") | dict.fromkeys(
        ss.examples.DYNAMIC_EXAMPLES, "dynamic"
    )
    headings = ("name", "kind", "variables", "description")
    rows = [(model.name, kinds.get(model.name, "network"), len(model), model.description) for model in models]
    if as_json:
        print_json([dict(zip(headings, row, strict=True)) for row in rows])
        return
    cells = [(name, kind, str(count), text.split(". ")[0].rstrip(".")) for name, kind, count, text in rows]
    print(format_columns([headings, *cells], right_aligned=[2]))
    print("\nTry 'sepset query student', 'sepset solve umbrella' or 'sepset serve asia'.")


def run_info(
    model: Model, /, *variables: str, as_json: AsJson = False, model_input: ModelInput = DEFAULT_MODEL_INPUT
) -> None:
    """Describe a network: its size, its saved cases, and each variable's states and parents.

    Args:
        variables: List only these variables, and list them in full.
    """
    net = model_input.load_any_model(model)
    nodes = [net[name] for name in parse_variable_names(net, variables) or net]
    if as_json:
        print_json(_to_info_record(net, nodes))
        return
    summary = {
        "Name": net.name,
        "Description": " ".join(net.description.split()),
        "Variables": f"{len(net):,}",
        "Arcs": f"{sum(len(node.parents) for node in net.nodes):,}",
        "Free parameters": format_large_integer(net.free_parameters),
    }
    if isinstance(net, ss.Network):
        if net.is_discrete:
            summary["Free parameters"] += (
                f", against {format_large_integer(net.joint_parameters)} for the full joint"
            )
        summary["Saved cases"] = ", ".join(net.cases)
    elif is_diagram(net):
        summary |= {"Recall": net.recall, "Saved cases": ", ".join(net.cases)}
    else:
        summary["Dynamic, linked by"] = join_truncated(net.interface, _MAX_LISTED_NAMES) or "nothing"
        summary["Static"] = join_truncated(net.static, _MAX_LISTED_NAMES)
    max_count = None if variables else _MAX_LISTED_NAMES
    rows = [
        [node.name, join_truncated(node.states, max_count), join_truncated(node.parents, max_count)]
        for node in nodes
    ]
    rows.insert(0, ["variable", "states", "parents"])
    if _has_several_kinds(net):
        for row, kind in zip(rows, ["kind", *(node._KIND for node in nodes)], strict=True):
            row.insert(1, kind)
    print(format_columns([row for row in summary.items() if row[1]]), end="\n\n")
    print(format_columns(rows))
    for node in nodes if variables else ():
        if hasattr(node, "expression"):
            print_lines(f"\n{node.name} = {node.expression}")


def _has_several_kinds(net: AnyModel) -> bool:
    return not all(isinstance(node, ss.Node) for node in net.nodes)


def _to_info_record(net: AnyModel, nodes: Sequence[Any]) -> dict[str, object]:
    records = {node.name: {"states": node.states, "parents": node.parents} for node in nodes}
    for node in nodes if _has_several_kinds(net) else ():
        records[node.name]["kind"] = node._KIND
        if hasattr(node, "expression"):
            records[node.name]["expression"] = node.expression
    extra_fields: dict[str, object]
    if isinstance(net, ss.Network) or is_diagram(net):
        arcs, extra_fields = net.dag.arcs, {"cases": {name: dict(case) for name, case in net.cases.items()}}
        extra_fields |= {"recall": net.recall} if is_diagram(net) else {}
    else:
        arcs = tuple([(parent, node.name) for node in net.nodes for parent in node.parents])
        extra_fields = {"interface": net.interface, "static": net.static}
    return {
        "name": net.name,
        "description": net.description,
        "variables": records,
        "arcs": arcs,
        "free_parameters": net.free_parameters,
    } | extra_fields


def run_dsep(
    model: Model,
    x: str,
    y: str,
    /,
    *,
    given: Annotated[Names, Parameter(alias="-g")] = (),
    trails: Annotated[int, INTEGER] = 10,
    as_json: AsJson = False,
    model_input: ModelInput = DEFAULT_MODEL_INPUT,
) -> None:
    """Test whether X and Y are d-separated, and show an active trail or what blocks each trail.

    Args:
        x: A variable, or a comma-separated list of variables.
        y: A variable, or a comma-separated list of variables.
        given: The observed variables.
        trails: The maximum number of blocked trails to list. Default: 10.
    """
    net = model_input.load_network(model)
    sides = [parse_variable_names(net, side) for side in ([x], [y], given)]
    separation = net.dag.explain_separation(*sides, limit=trails)
    print_result(separation, as_json, net.variables)


def run_draw(
    model: Model,
    /,
    *,
    output: Annotated[Output, Parameter(alias="-o")] = STANDARD_STREAM,
    to: Annotated[Literal["svg", "png", "pdf", "dot"] | None, Parameter(metavar="FORMAT")] = None,
    evidence_arguments: EvidenceArguments = NO_EVIDENCE,
    do: Interventions = (),
    posteriors: Annotated[bool | None, Parameter(negative="--no-posteriors")] = None,
    strengths: bool = False,
    arc_labels: bool = False,
    titles: Annotated[bool, Parameter(negative="--no-titles")] = True,
    title: Annotated[str, Parameter(metavar="TEXT", allow_leading_hyphen=True)] = "",
    caption: Annotated[str, Parameter(metavar="TEXT", allow_leading_hyphen=True)] = "",
    dark: bool = False,
    scale: Annotated[float | None, Parameter(metavar="X")] = None,
    model_input: ModelInput = DEFAULT_MODEL_INPUT,
) -> None:
    """Draw a network or influence diagram as SVG, PNG, PDF or DOT. A dynamic network shows its first steps.

    Args:
        output: The file to write: .svg, .png, .pdf or .dot. Default: standard output.
        to: The format. Default: by the extension, or svg on standard output.
        do: Set a variable by intervention. Repeat for each variable.
        posteriors: Draw each posterior as bars. Default: on if there is evidence or an intervention.
        strengths: Scale the width of each arc by its strength of influence.
        arc_labels: Write each arc's strength beside it. Implies --strengths.
        titles: Show variables and states by their titles, where they have them. Default: yes.
        title: The heading of the picture.
        caption: The text below the picture.
        dark: Use light colours on a dark background.
        scale: PNG pixels per SVG pixel. Default: 2, or less for a very large picture.
    """
    from sepset.drawing.picture import resolve_picture_format

    is_piped = output == STANDARD_STREAM
    picture_format = (to or "svg") if is_piped else resolve_picture_format(output, to)
    is_binary = picture_format in ("png", "pdf")
    if is_piped and is_binary and sys.stdout.isatty():
        raise UsageError(
            f"A {picture_format.upper()} is not text. Name a file for it, as in -o picture.{picture_format}."
        )
    if scale is not None and picture_format != "png":
        raise UsageError("--scale is for a PNG.")
    net = model_input.load_any_model(model)
    static_network: Any = net.unroll(2) if hasattr(net, "unroll") else net
    with show_progress():
        picture = ss.draw(
            net,
            evidence_arguments.parse_evidence(static_network) or None,
            do=parse_interventions(do, static_network) or None,
            posteriors=posteriors,
            strengths=strengths,
            titles=titles,
            arc_labels=arc_labels,
            title=title,
            caption=caption,
            theme="dark" if dark else "light",
        )
    if not is_piped:
        with raise_on_signals():
            picture.save(output, picture_format, scale=scale)
    elif is_binary:
        sys.stdout.buffer.write(picture._encode(picture_format, scale))
    else:
        get_data_stream().write(picture.to_svg() if picture_format == "svg" else picture.to_dot())


def run_convert(
    model: Model,
    /,
    output: Annotated[Output, Parameter(alias="-o")],
    *,
    to: Annotated[
        str | None,
        Parameter(metavar="FORMAT", help=f"{', '.join(WRITABLE_FORMATS)}. Default: by the extension."),
    ] = None,
    unroll: Annotated[int | None, INTEGER] = None,
    model_input: ModelInput = DEFAULT_MODEL_INPUT,
) -> None:
    """Save a model in another format, and warn about anything that the format cannot store.

    Args:
        output: The file to write, gzipped if it ends in .gz, or - for standard output.
        unroll: Unroll a dynamic network into a static one with this many time steps.
    """
    if output == STANDARD_STREAM and to is None:
        raise UsageError("Standard output has no extension, so give the format with --to.")
    net = model_input.load_any_model(model)
    if unroll is not None:
        if not isinstance(net, ss.DynamicNetwork):
            raise UsageError("--unroll is for a dynamic network.")
        net = net.unroll(unroll)
    with translate_format_errors(format="--to"), raise_on_signals():
        if output != STANDARD_STREAM:
            ss.save(net, output, to)
        elif sys.stdout.isatty():
            ss.save(net, text := io.StringIO(), to)
            print_lines(text.getvalue().expandtabs().removesuffix("\n"))
        else:
            ss.save(net, get_data_stream(), to)


def run_discretize(
    model: Model,
    /,
    output: Annotated[Output, Parameter(alias="-o")],
    *,
    evidence_arguments: EvidenceArguments = NO_EVIDENCE,
    max_bins: Annotated[int, INTEGER] = 256,
    tolerance: Annotated[float, Parameter(metavar="X")] = 0.02,
    as_json: AsJson = False,
    model_input: ModelInput = DEFAULT_MODEL_INPUT,
) -> None:
    """Approximate a network by a discrete one, for the commands and formats that need tables.

    The bins are refined where the evidence puts the probability. The evidence is not saved, so pass it to
    each query too.

    Args:
        output: The file to save the discrete network in. JSON is lossless.
        max_bins: The maximum number of bins of a variable. Default: 256.
        tolerance: The estimated error that counts as converged, in standard deviations. Default: 0.02.
    """
    validate_model_output_path(output, model)
    net = model_input.load_network(model)
    if net.is_discrete:
        raise ss.ModelError(f"{model} is already discrete. To change its format, use 'sepset convert'.")
    with show_progress():
        discrete = net.discretize(
            evidence_arguments.parse_evidence(net), max_bins=max_bins, tolerance=tolerance
        )
    with raise_on_signals():
        ss.save(discrete, output)
    assert discrete.discretization is not None
    if as_json:
        print_json(discrete.discretization.to_dict())
    else:
        print_lines(f"{translate_advice(str(discrete.discretization))}\nSaved in {output}.")


def run_serve(
    model: Annotated[
        str | None,
        Parameter(help="A model file, a file to create, or an example's name. Default: start empty."),
    ] = None,
    /,
    *,
    port: Annotated[int, INTEGER, Parameter(help="The TCP port. Default: any free port.")] = 0,
    no_browser: Annotated[bool, Parameter(help="Print the address, and do not open it.")] = False,
    model_input: ModelInput = DEFAULT_MODEL_INPUT,
) -> None:
    """Open the workbench in a browser, to edit, query and tune a network. Ctrl-C stops it."""
    import webbrowser
    from threading import Thread

    from sepset.workbench.bundle import get_built_file
    from sepset.workbench.server import Server

    if port > _MAX_PORT:
        raise UsageError(f"--port must be at most {_MAX_PORT}, but got {port}.")
    get_built_file("page.js")
    with closing(_create_session(model, model_input)) as session:
        try:
            server = Server(session, port)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            raise ss.SepsetError(f"Port {port} is in use. Choose another, or leave out --port.") from None
        for note in session.notes:
            print_diagnostic("note", note)
        print_lines(f"The workbench is at {server.url}")
        sys.stdout.flush()
        if not no_browser and sys.stdout.isatty() and _has_display():
            Thread(target=webbrowser.open, args=[server.create_one_time_url()], daemon=True).start()
        server.run()


def _create_session(model: str | None, model_input: ModelInput) -> Session:
    from sepset.workbench import storage
    from sepset.workbench.recovery import RecoveryStore
    from sepset.workbench.session import Session

    if model is None:
        return Session(ss.Network([]), recovery=RecoveryStore(""))
    # Created before the model is loaded, so that it detects any later change to the file.
    file = storage.ModelFile(model, model_input.format, model_input.encoding, model_input.parse_max_bytes())
    is_new = not os.path.lexists(model) and os.path.splitext(model)[1] and file.format is not None
    network: AnyModel
    if is_new:
        validate_output_path(model)
        network, notes = ss.Network([]), [f"There is no {model} yet. Saving creates it."]
    else:
        with collect_warnings() as notes:
            network = model_input.load_any_model(model)
    if is_new or (model != STANDARD_STREAM and os.path.isfile(model)):
        return Session(
            network, storage.get_file_stem(model), file, RecoveryStore(os.path.realpath(model)), tuple(notes)
        )
    return Session(network, recovery=RecoveryStore(model), notes=tuple(notes))


def _has_display() -> bool:
    """Return whether a graphical browser can open. Otherwise Python would start a text browser here."""
    return sys.platform in ("darwin", "win32") or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    )
