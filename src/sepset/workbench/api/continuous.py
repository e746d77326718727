"""API methods for networks with continuous variables: help with equations, and discretization."""

from dataclasses import replace
from typing import Annotated

from msgspec import Meta

from sepset.drawing import layout
from sepset.errors import ModelError
from sepset.network import Network
from sepset.workbench.api.model import commit_snapshot
from sepset.workbench.api.queries import JsonEvidence, convert_evidence
from sepset.workbench.api.registry import Json, register_method
from sepset.workbench.continuous import equations
from sepset.workbench.continuous.equations import EquationText
from sepset.workbench.learning import refitting
from sepset.workbench.session import Session

_DISCRETIZATION_TOLERANCE = 0.02  # the default of `Network.discretize`


@register_method("functions")
def list_functions(session: Session) -> Json:
    return {"functions": equations.list_functions()}


@register_method("check_equation")
def check_equation(
    session: Session,
    variable: str,
    expression: EquationText = None,
    bins: EquationText = None,
    low: EquationText = None,
    high: EquationText = None,
) -> Json:
    """Return the parents that `set_equation` would give `variable`, or raise the error that it would."""
    network = equations.apply_equation(session.network, variable, [expression, bins, low, high])
    return {"parents": network[variable].parents}


@register_method("discretize", is_expensive=True)
def discretize_network(
    session: Session,
    revision: int,
    evidence: JsonEvidence | None = None,
    max_bins: Annotated[int, Meta(ge=8, le=1024)] = 64,
) -> Json:
    """Replace the network with a discrete approximation, as one undo step. Other requests are not blocked."""
    from sepset.network.discretization import refinement

    snapshot = session.document.get_snapshot(revision)
    if not isinstance(original := snapshot.to_network(), Network) or original.is_discrete:
        raise ModelError("Only a network with Gaussian, logistic or equation nodes can be discretised.")
    network = refinement.discretize_network(
        original, convert_evidence(evidence), max_bins, _DISCRETIZATION_TOLERANCE, should_warn=False
    )
    edited = replace(
        snapshot.with_network(network), positions=layout.resolve_positions(network, allow_overlap=True)
    )
    edited = refitting.track_edit(snapshot, edited, "discretize", {})
    notes = [network.discretization.summary] if network.discretization else []
    return commit_snapshot(session, revision, "discretise", edited, notes)
