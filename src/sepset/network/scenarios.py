"""Comparison of posteriors across scenarios: named sets of evidence, or the subgroups of some variables."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from sepset import progress
from sepset._utils.lazy_imports import pd
from sepset.errors import EvidenceError, ImpossibleEvidence, TooLarge, format_names
from sepset.network.evidence import Evidence, read_by_variable, to_evidence_mapping
from sepset.network.network import Network

MAX_SCENARIO_ROWS = 100_000


def compare_scenarios(
    network: Network[Any],
    targets: str | Iterable[str],
    scenarios: object,
    by: str | Iterable[str],
    evidence: Evidence | None,
    options: Mapping[str, Any],
) -> pd.DataFrame:
    """Implement `Network.compare_scenarios`. `options` are keywords of `Network.marginals`."""
    get_indices = network._batch_session.encoder.get_variable_indices
    target_nodes = [network.nodes[index] for index in get_indices(targets, "the targets")]
    group_nodes = [network.nodes[index] for index in get_indices(by, "by")]
    target_names, group_names = ([node.name for node in nodes] for nodes in (target_nodes, group_nodes))
    if not target_nodes:
        raise EvidenceError("A comparison needs at least one variable in `targets`.")
    if continuous := [node.name for node in group_nodes if not node.states]:
        raise EvidenceError(
            f"by= needs discrete variables, but {format_names(continuous)} is continuous. "
            "Give a scenario for each number or Range instead."
        )
    is_named = scenarios is not None or not group_nodes
    named = _read_scenarios(network.cases if scenarios is None else scenarios) if is_named else [("", {})]
    row_count = len(named) * math.prod(len(node.states) for node in group_nodes)
    if row_count > MAX_SCENARIO_ROWS:
        raise TooLarge(
            f"{row_count:,} scenarios and subgroups exceed the limit of {MAX_SCENARIO_ROWS:,}. "
            "For a table of cases, use predict_proba."
        )

    estimated_names: set[str] = set()

    def compute_row(findings: Evidence) -> list[float]:
        posteriors: Any = network.marginals(findings, variables=target_names, **options)
        row: list[float] = []
        for node in target_nodes:
            posterior = posteriors[node.name]
            if not posterior.exact:
                estimated_names.add(node.name)
            row += posterior.to_numpy().tolist() if node.states else [posterior.mean, posterior.std]
        return row

    shared, rows, keys = to_evidence_mapping(evidence), list[list[float]](), []
    for name, scenario in progress.iterate_with_progress("Comparing scenarios", named):
        try:
            findings = {**shared, **to_evidence_mapping(scenario)}
            if repeated := [variable for variable in group_names if variable in findings]:
                raise EvidenceError(
                    f"{format_names(repeated)} is both in by= and observed. Remove it from one."
                )
            previous_count = len(rows)
            for states in product(*(node.states for node in group_nodes)):
                with suppress(ImpossibleEvidence):
                    rows.append(compute_row(findings | dict(zip(group_names, states, strict=True))))
                    keys.append((name, *states) if is_named else states)
            if len(rows) == previous_count:
                compute_row(findings)  # raises the error for the findings that all subgroups share
        except (EvidenceError, TooLarge) as error:
            if is_named:
                error.args = (f"In the scenario {name!r}: {error}",)
            raise
    columns = [(node.name, label) for node in target_nodes for label in node.states or ("mean", "std")]
    index = pd.MultiIndex.from_tuples(keys, names=["scenario"] * is_named + group_names)
    frame = pd.DataFrame(
        np.array(rows),
        index if index.nlevels > 1 else index.get_level_values(0),
        pd.MultiIndex.from_tuples(columns, names=["variable", "state"]),
    )
    frame.attrs["estimated"] = [name for name in target_names if name in estimated_names]
    return frame


def _read_scenarios(scenarios: object) -> list[tuple[Any, Any]]:
    """Return the name and the evidence of each scenario."""
    if isinstance(scenarios, pd.DataFrame):
        read_by_variable(scenarios, "The frame of scenarios")
        named = list(zip(scenarios.index, scenarios.to_dict("records"), strict=True))
    elif isinstance(scenarios, Mapping):
        named = list(scenarios.items())
    elif isinstance(scenarios, list | tuple):
        named = list(enumerate(scenarios))
    else:
        named = []
    if not named:
        raise EvidenceError(
            "There is nothing to compare. Pass scenarios, as in {'smoker': {'Smokes': 'yes'}, 'all': {}}, "
            "or by= for subgroups."
        )
    return named
