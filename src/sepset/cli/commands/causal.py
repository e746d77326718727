"""The causal inference commands: `effect`, `identify` and `counterfactual`."""

from contextlib import suppress
from typing import Annotated, Any

from cyclopts import Parameter

import sepset as ss
from sepset._utils.text import format_columns
from sepset.causal.backdoor_frontdoor import format_set
from sepset.causal.effects import query_under_intervention
from sepset.causal.query import build_causal_query
from sepset.cli.arcs import load_causal_graph
from sepset.cli.commands.learning import DEFAULT_COLUMNS, ColumnArguments, Seed
from sepset.cli.console import (
    UsageError,
    print_json,
    print_lines,
    show_progress,
    translate_error_keywords,
    translate_keywords,
)
from sepset.cli.data_tables import DEFAULT_TABLE_INPUT, TableInput
from sepset.cli.evidence import NO_EVIDENCE, EvidenceArguments, Interventions, parse_interventions
from sepset.cli.options import (
    DEFAULT_MODEL_INPUT,
    INTEGER,
    AsJson,
    MemoryLimit,
    Model,
    ModelInput,
    Names,
    parse_variable_names,
)
from sepset.cli.summaries import format_summaries, summarize_distribution
from sepset.results.continuous import ContinuousDistribution
from sepset.results.serialization import to_json_value

Graph = Annotated[str, Parameter(help="A model file or an example; or arcs, as in 'Z->X, Z->Y, X->Y'.")]
Outcome = Annotated[str, Parameter(help="The variable to query.")]


def _print_effect(result: ss.Distribution | ContinuousDistribution | ss.causal.Effect, as_json: bool) -> None:
    if isinstance(result, ContinuousDistribution):
        if as_json:
            print_json({"outcome": result.variable, **summarize_distribution(result)})
        else:
            print(
                format_summaries([result]) + (f"\n\n{run}" if (run := getattr(result, "run", None)) else "")
            )
    elif as_json:
        print_json(result.to_dict() if isinstance(result, ss.causal.Effect) else _to_json_fields(result))
    elif isinstance(result, ss.causal.Effect | ss.causal.Estimate):
        print(translate_keywords(result.to_text()))
    else:
        print(result)


def _print_effect_details(effect: ss.causal.Effect, as_json: bool) -> None:
    """Print `effect`, with its overlap and the ratios of each state that has defined ones."""
    ratios = {}
    for contrast in effect:
        with suppress(ss.EvidenceError):
            ratios[contrast.state] = (
                effect.get_risk_ratio(contrast.state),
                effect.get_odds_ratio(contrast.state),
            )
    if as_json:
        fields = {state: {"risk": risk, "odds": odds} for state, (risk, odds) in ratios.items()}
        overlap = effect.overlap.to_records() if effect.overlap else None
        print_json(effect.to_dict() | {"ratios": to_json_value(fields), "overlap": overlap})
        return
    _print_effect(effect, as_json)
    if ratios:
        rows = [(state, *map(_format_ratio, pair)) for state, pair in ratios.items()]
        print(f"\n{format_columns([(effect.outcome, 'risk ratio', 'odds ratio'), *rows])}")
    if effect.overlap:
        print(f"\n{effect.overlap}")


def _format_ratio(ratio: ss.causal.EffectRatio) -> str:
    return f"{ratio.value:.3g}" + (
        "" if ratio.lower is None else f" ({ratio.lower:.3g} to {ratio.upper:.3g})"
    )


def _to_json_fields(result: ss.Distribution) -> dict[str, Any]:
    fields = {"outcome": result.variables[0], "probabilities": result.to_dict()}
    if not isinstance(result, ss.causal.Estimate):
        return fields if result.exact else fields | {"stderr": to_json_value(result.stderr)}
    intervals = {state: result.interval(state) for state in result} if result.resamples else None
    metadata = {name: getattr(result, name) for name in ("level", "cases", "notes", "estimator")}
    return fields | {"intervals": intervals, "formula": result.formula.to_dict(), **metadata}


_DEFAULT_LEVEL = 0.95
_NO_TABLE = DEFAULT_COLUMNS, DEFAULT_TABLE_INPUT


def run_effect(
    model: Graph,
    outcome: Outcome,
    /,
    *,
    do: Interventions,
    versus: Interventions = (),
    data: Annotated[str | None, Parameter(metavar="FILE", allow_leading_hyphen=True)] = None,
    hidden: Names = (),
    estimator: Annotated[str, Parameter(metavar="NAME")] = "auto",
    level: Annotated[float, Parameter(metavar="P")] = _DEFAULT_LEVEL,
    resamples: Annotated[int | None, INTEGER] = None,
    seed: Seed = None,
    details: bool = False,
    as_json: AsJson = False,
    memory_limit: MemoryLimit = None,
    evidence_arguments: EvidenceArguments = NO_EVIDENCE,
    columns: ColumnArguments = DEFAULT_COLUMNS,
    model_input: ModelInput = DEFAULT_MODEL_INPUT,
    table_input: TableInput = DEFAULT_TABLE_INPUT,
) -> None:
    """Compute an outcome's distribution under an intervention, or compare two interventions.

    Args:
        do: The intervention; NAME=0.4,0.6 sets a distribution. Repeat for each treatment.
        versus: The baseline intervention to compare with.
        data: Estimate the effect from this data table, using only the model's graph.
        hidden: With --data, the variables that are never observed.
        estimator: With --data: frequencies, standardization, weighting or doubly-robust. Default:
            doubly-robust for numeric confounders or sparse strata, and otherwise frequencies.
        level: The confidence level of the intervals. Default: 0.95.
        resamples: The number of bootstrap resamples. Default: 1000; with missing values, 200, or 0 for a
            large table.
        details: With --versus, add the risk and odds ratios, and the overlap diagnostics of a regression.
    """
    if details and not versus:
        raise UsageError("--details describes the comparison of two interventions. Add --versus.")
    if memory_limit and data is not None:
        raise UsageError("--memory-limit is for the effect in a network, and does not go with --data.")
    with translate_error_keywords(), show_progress():
        frame = None if data is None else table_input.read_frame(data)
    column_names = set() if frame is None else set(map(str, frame.columns))
    graph = load_causal_graph(model, column_names, model_input)
    interventions = [parse_interventions(texts, graph) for texts in (do, versus) if texts]
    evidence: dict[str, Any]
    if isinstance(graph, ss.Network):
        evidence = evidence_arguments.parse_evidence(graph)
    elif evidence_arguments == EvidenceArguments(evidence=evidence_arguments.evidence):
        evidence = parse_interventions(evidence_arguments.evidence, graph)
    else:
        raise UsageError("With a list of arcs, give each finding as -e NAME=STATE.")

    has_estimation_options = (estimator, level, resamples, seed) != ("auto", _DEFAULT_LEVEL, None, None)
    result: ss.Distribution | ss.causal.Effect
    with translate_error_keywords(), show_progress():
        if frame is not None:
            keywords: dict[str, Any] = {
                "given": evidence,
                "hidden": parse_variable_names(graph, hidden),
                "estimator": estimator,
                "level": level,
                "resamples": resamples,
                "seed": seed,
                **columns.to_keywords(column_names),
            }
            estimate: Any = ss.causal.estimate_effect if versus else ss.causal.estimate
            result = estimate(graph, frame, outcome, *interventions, **keywords)
        elif not isinstance(graph, ss.Network):
            raise UsageError("A list of arcs holds no probabilities. Add --data FILE, or name a model.")
        elif hidden or has_estimation_options or (columns, table_input) != _NO_TABLE:
            raise UsageError("--hidden, and the options for estimates, columns and tables, go with --data.")
        elif versus:
            result = ss.causal.effect(
                graph, outcome, *interventions, given=evidence, memory_limit=memory_limit
            )
        else:
            build_causal_query(graph, outcome, interventions[0], evidence)
            result = query_under_intervention(graph, outcome, interventions[0], evidence, memory_limit)
    if details and isinstance(result, ss.causal.Effect):
        _print_effect_details(result, as_json)
    else:
        _print_effect(result, as_json)


def run_identify(
    graph: Graph,
    outcome: str,
    /,
    *,
    do: Names,
    given: Names = (),
    hidden: Names = (),
    adjust: Names = (),
    sets: Annotated[int, INTEGER] = 10,
    latex: bool = False,
    as_json: AsJson = False,
    model_input: ModelInput = DEFAULT_MODEL_INPUT,
) -> None:
    """Express a causal effect in probabilities of observed variables, or report that it is not identifiable.

    Args:
        outcome: A variable, or a comma-separated list of variables.
        do: The treatment variables.
        given: The variables to condition on after the intervention.
        hidden: The variables that are never observed.
        adjust: Only test whether this is a valid adjustment set, and show why. '' is the empty set.
        sets: The maximum number of minimal adjustment sets to list. Default: 10.
        latex: Print only the formula, as LaTeX.
    """
    if adjust and (given or latex):
        raise UsageError("--adjust tests a set for the whole population. Leave out --given and --latex.")
    model = load_causal_graph(graph, (), model_input)
    outcomes, treatments, conditions, hidden_names, adjustment_set = (
        parse_variable_names(model, filter(None, texts)) for texts in ([outcome], do, given, hidden, adjust)
    )
    if adjust:
        check = ss.causal.check_adjustment(model, outcomes, treatments, adjustment_set, hidden=hidden_names)
        fields, lines = check.to_dict(), [repr(check)]
    else:
        formula = ss.causal.identify(model, outcomes, treatments, given=conditions, hidden=hidden_names)
        fields, lines = formula.to_dict(), [formula.to_latex() if latex else str(formula)]
        if not (conditions or latex or formula.method == "no effect"):
            if formula.method == "front door":
                lines.append(f"By the front door, through {format_set(formula.through)}.")
            more_fields, more_lines = _describe_adjustment_sets(
                model, outcomes, treatments, hidden_names, sets
            )
            fields, lines = fields | more_fields, lines + more_lines
    if as_json:
        print_json(fields)
    else:
        print_lines("\n".join(lines), model.variables)


def _describe_adjustment_sets(
    model: ss.Dag | ss.Network, outcomes: list[str], treatments: list[str], hidden: list[str], max_count: int
) -> tuple[dict[str, Any], list[str]]:
    minimal_sets = ss.causal.adjustment_sets(model, outcomes, treatments, hidden=hidden, limit=max_count)
    fields: dict[str, Any] = {
        "adjustment_sets": list(minimal_sets),
        "complete": minimal_sets.complete,
        "optimal": None,
    }
    if minimal_sets.complete and not minimal_sets:
        return fields, [translate_keywords(minimal_sets.note)]
    descriptions = [
        *map(format_set, minimal_sets),
        *([] if minimal_sets.complete else ["and more than --sets allows"]),
    ]
    lines = [f"Minimal adjustment sets: {', '.join(descriptions)}"]
    if len(outcomes) == len(treatments) == 1:
        try:
            fields["optimal"] = ss.causal.optimal_adjustment(model, outcomes[0], treatments[0], hidden=hidden)
            lines.append(f"Optimal adjustment set: {format_set(fields['optimal'])}")
        except ss.NotIdentifiable as error:
            lines.append(translate_keywords(str(error)))
    return fields, lines


def run_counterfactual(
    model: Model,
    outcome: Outcome,
    /,
    *,
    do: Interventions,
    noisy_mechanisms: bool = False,
    as_json: AsJson = False,
    memory_limit: MemoryLimit = None,
    evidence_arguments: EvidenceArguments = NO_EVIDENCE,
    model_input: ModelInput = DEFAULT_MODEL_INPUT,
) -> None:
    """Compute an outcome's counterfactual distribution under an intervention, given the observed evidence.

    Args:
        do: The counterfactual intervention. Repeat for each variable.
        noisy_mechanisms: Treat the noise terms of each noisy gate as exogenous variables, shared by the
            actual and counterfactual worlds.
    """
    net = model_input.load_network(model)
    with translate_error_keywords(), show_progress():
        result = ss.causal.counterfactual(
            net,
            outcome,
            parse_interventions(do, net),
            evidence_arguments.parse_evidence(net),
            noisy_mechanisms=noisy_mechanisms,
            memory_limit=memory_limit,
        )
    _print_effect(result, as_json)
