"""API methods that attach a data table to the network, refit to it, and validate the network on it."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

import sepset as ss
from sepset._utils.lazy_imports import pd
from sepset.errors import DataError, format_names
from sepset.network import Network
from sepset.network.options import UnknownPolicy
from sepset.workbench.api.learning import get_table
from sepset.workbench.api.model import commit_snapshot
from sepset.workbench.api.registry import Json, register_method
from sepset.workbench.document import Snapshot, require_static
from sepset.workbench.errors import RequestError
from sepset.workbench.learning import refitting
from sepset.workbench.learning.attachment import Attachment, get_cell_format
from sepset.workbench.learning.data_table import ColumnChoices, ReadingArguments, SearchArguments, to_keywords
from sepset.workbench.session import Session

_MAX_CURVE_COUNT = 20
_MAX_CURVE_POINTS = 200
_MAX_SCATTER_POINTS = 500
_METRIC_NAMES = (
    *("rows", "cases", "folds", "impossible", "accuracy", "baseline", "auc", "log_loss", "brier"),
    *("calibration_slope", "rmse", "baseline_rmse"),
)


def require_network(snapshot: Snapshot) -> Network[Any]:
    """Return the network of `snapshot`, or raise if it is another kind of model."""
    if not isinstance(network := require_static(snapshot.model), Network):
        raise RequestError("This needs a Bayesian network without decisions, utilities or time steps.")
    return network


@register_method("attach", is_expensive=True)
def attach_table(
    session: Session,
    revision: int,
    upload: str,
    reading: ReadingArguments | None = None,
    choices: ColumnChoices | None = None,
    unknown: UnknownPolicy = "error",
) -> Json:
    """Attach a table whose columns are named after variables. No parameter changes."""
    from sepset.learning.preprocessing.encoding import encode_dataset

    snapshot = session.document.get_snapshot(revision)
    network, table = require_network(snapshot), get_table(session, upload, reading)
    attachment = Attachment.from_table(table, choices or ColumnChoices()).bind_variables(network)
    attachment = replace(attachment, unknown=unknown)
    if not (variables := list(attachment.bindings)):
        raise DataError(
            f"No column of {table.name} is named after a variable. Its columns are "
            f"{format_names(attachment.columns)}, and the variables are {format_names(network.variables)}."
        )
    frame = attachment.build_frame(network, variables)
    dataset = encode_dataset(frame, {}, variables, known_nodes=network.nodes, allow_empty=True)
    empty_columns = frozenset(
        attachment.bindings[report.name].column
        for report in dataset.build_column_reports()
        if report.missing == len(frame)
    )
    attachment = replace(attachment, empty_columns=empty_columns)
    attachment = attachment.with_status(refitting.find_fitted_variables(network, attachment), "fitted")
    return commit_snapshot(session, revision, "attach table", replace(snapshot, attachment=attachment))


@register_method("detach")
def detach_table(session: Session, revision: int) -> Json:
    snapshot = session.document.get_snapshot(revision)
    refitting.require_attachment(snapshot)
    return commit_snapshot(session, revision, "detach table", replace(snapshot, attachment=None))


@register_method("refit", is_expensive=True)
def refit_variables(
    session: Session, revision: int, variables: Annotated[set[str], Meta(min_length=1)]
) -> Json:
    snapshot = session.document.get_snapshot(revision)
    return commit_snapshot(session, revision, "refit", *refitting.refit_nodes(snapshot, sorted(variables)))


@register_method("evaluate", is_expensive=True)
def evaluate_predictions(
    session: Session,
    target: str,
    training: Literal["structure", "parameters", "none"] = "parameters",
    folds: Annotated[int, Meta(ge=2, le=100)] = 5,
) -> Json:
    """Predict `target` in the attached table. `training` is what each fold learns from its training rows."""
    snapshot = session.snapshot
    network, attachment = require_network(snapshot), refitting.require_attachment(snapshot)
    observed = refitting.list_observed_variables(network, attachment)
    if network[target].name not in observed:
        raise DataError(f"{attachment.table.name} has no values of {target!r} to compare predictions with.")
    frame = attachment.build_frame(network, observed)
    hidden = [name for name in network if name not in observed]
    if training == "structure":
        result = ss.evaluate(
            frame, target, folds=folds, **_build_learning_options(network, attachment, frame)
        )
    elif training == "parameters":
        # A gate refers to its parents' bins by their labels, so those cannot be chosen again in each fold.
        has_gates = any(getattr(node, "gate", None) for node in network.nodes)
        bins = {} if has_gates else _get_bin_rules(network, attachment)
        bins.pop(target, None)
        result = ss.evaluate(
            frame, target, structure=network, folds=folds, hidden=hidden, prior="auto", bins=bins
        )
    else:
        result = ss.evaluate(frame, target, model=network, hidden=hidden)
    metrics = result.to_dict()
    return {
        **{name: metrics.get(name) for name in _METRIC_NAMES},
        "curves": _build_curves(result, network[target].states) if metrics.get("auc") is not None else [],
        "points": [] if network[target].states else _sample_predictions(result),
        "notes": result.notes,
    }


def _get_bin_rules(network: Network[Any], attachment: Attachment) -> dict[str, Any]:
    """Return the rule of each variable that still has the bins that were learned from its column."""
    return {
        name: binding.bin_rule
        for name, binding in attachment.bindings.items()
        if binding.bin_rule and binding.has_bins_of(network[name])
    }


def _build_learning_options(network: Network[Any], attachment: Attachment, frame: pd.DataFrame) -> Json:
    """Return the options that repeat the attachment's search on `frame`, whose columns are variables."""
    nodes = [network[name] for name in frame.columns]
    variables = {attachment.bindings[node.name].column: node.name for node in nodes}
    options = to_keywords(attachment.search or SearchArguments())
    for key in options.keys() & {"required", "forbidden"}:
        options[key] = [
            (variables[parent], variables[child])
            for parent, child in options[key]
            if parent in variables and child in variables
        ]
    tiers = [[variables[name] for name in tier if name in variables] for tier in options.pop("tiers", ())]
    # Given edges include the outer ones if there are more than the boundaries between states.
    given_edges = {
        node.name: sorted(bins)[1:-1] if len(bins) > len(node.states) else list(bins)
        for node in nodes
        if (bins := get_cell_format(node).bins)
    }
    return options | {
        "tiers": tiers if sum(map(bool, tiers)) > 1 else None,
        "states": {node.name: node.states for node in nodes if node.states and node.name not in given_edges},
        "bins": given_edges | _get_bin_rules(network, attachment),
        "continuous": [node.name for node in nodes if not node.states],
        "missing": {node.name: node.missing for node in nodes if node.missing},
    }


def _build_curves(result: ss.Evaluation, states: tuple[str, ...]) -> list[Json]:
    """Return the ROC curve and the calibration groups of the first states, under the network's labels."""
    scored_states: Any = getattr(result.predictions, "states", ())
    labels = dict(
        zip(scored_states, states if len(states) == len(scored_states) else scored_states, strict=True)
    )
    calibrations = dict(iter(result.risk_calibration.groupby("state")))
    curves = []
    for state, roc in list(result.roc.groupby("state", sort=False))[:_MAX_CURVE_COUNT]:
        points = roc[["false_positive_rate", "true_positive_rate"]].to_numpy()
        # The first point in each step of distance along the curve, and the last point.
        steps = np.floor(points.sum(axis=1) * _MAX_CURVE_POINTS / 2)
        is_drawn = np.diff(steps, prepend=-1) > 0
        is_drawn[-1] = True
        curves.append({
            "state": labels[state],
            "roc": points[is_drawn].tolist(),
            "calibration": calibrations[state].drop(columns="state").to_dict("records"),
        })  # fmt: skip
    return curves


def _sample_predictions(result: ss.Evaluation) -> list[list[float]]:
    """Return (predicted, actual) for some rows of a continuous target."""
    rows = result.out_of_fold[["predicted", "actual"]].dropna()
    points: list[list[float]] = (
        rows.sample(min(len(rows), _MAX_SCATTER_POINTS), random_state=0).to_numpy().tolist()
    )
    return points


@register_method("bootstrap", is_expensive=True)
def bootstrap_arcs(session: Session, resamples: Annotated[int, Meta(ge=1, le=10_000)] = 100) -> Json:
    """Repeat the search of `ss.learn`. `ss.bootstrap` would give its threshold arcs no support."""
    from sepset.learning.learners import prepare_search
    from sepset.learning.options import LearnOptions, apply_learn_defaults, validate_options
    from sepset.learning.structure.bootstrap import count_resampled_arcs

    snapshot = session.snapshot
    network, attachment = require_network(snapshot), refitting.require_attachment(snapshot)
    frame = attachment.build_frame(network, refitting.list_observed_variables(network, attachment))
    settings = apply_learn_defaults(
        validate_options(_build_learning_options(network, attachment, frame), LearnOptions)
    )
    dataset, constraints = prepare_search(frame, settings)
    strengths, notes = count_resampled_arcs(dataset, settings, constraints, resamples, dataset.binned_indices)
    return strengths.to_dict() | {"notes": notes}
