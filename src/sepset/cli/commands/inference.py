"""The `query` command: posteriors, MPE and MAP, the probability of the evidence, and inference plans."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, get_args

import numpy as np
from cyclopts import Group, Parameter

import sepset as ss
from sepset._utils.text import format_log_probability
from sepset.cli.console import UsageError, print_json, show_progress
from sepset.cli.evidence import (
    NO_EVIDENCE,
    EvidenceArguments,
    Interventions,
    parse_interventions,
    parse_targets,
)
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
from sepset.cli.summaries import DEFAULT_QUANTILES, Quantiles, format_summaries, summarize_distribution
from sepset.results.distributions import format_entries
from sepset.results.serialization import to_json_value

QueryMode = Literal["marginals", "query", "joint", "mpe", "map", "probability", "bounds"]
QueryMethod = Literal[
    "auto", "elimination", "junction-tree", "sample", "likelihood-weighting", "gibbs", "loopy"
]
_APPROXIMATE_METHODS = get_args(QueryMethod)[3:]
_APPROXIMATION_GROUP = Parameter(group=Group("Approximate inference", sort_key=1))
_QUERY_TYPE_GROUP = Parameter(group=Group("Query type", sort_key=0))


def run_query(
    model: Model,
    /,
    *variables: str,
    evidence_arguments: EvidenceArguments = NO_EVIDENCE,
    do: Interventions = (),
    joint: Annotated[bool, _QUERY_TYPE_GROUP] = False,
    mpe: Annotated[bool, _QUERY_TYPE_GROUP] = False,
    map: Annotated[bool, _QUERY_TYPE_GROUP] = False,
    probability: Annotated[bool, _QUERY_TYPE_GROUP] = False,
    bounds: Annotated[bool, _QUERY_TYPE_GROUP] = False,
    best: Annotated[int | None, _QUERY_TYPE_GROUP, INTEGER] = None,
    as_json: AsJson = False,
    top: Annotated[int, INTEGER] = 20,
    quantiles: Quantiles = DEFAULT_QUANTILES,
    plan: bool = False,
    method: Annotated[QueryMethod, Parameter(show_choices=False, metavar="NAME")] = "auto",
    seconds: Annotated[float | None, _APPROXIMATION_GROUP, Parameter(metavar="S")] = None,
    samples: Annotated[int | None, _APPROXIMATION_GROUP, INTEGER] = None,
    seed: Annotated[int | None, _APPROXIMATION_GROUP, INTEGER] = None,
    order: Names = (),
    memory_limit: MemoryLimit = None,
    model_input: ModelInput = DEFAULT_MODEL_INPUT,
) -> None:
    """Compute the posterior marginal of each variable, most probable state first.

    A continuous variable has its mean, standard deviation and quantiles.

    Args:
        variables: The variables to query. Default: all.
        do: Set a variable by intervention. Repeat for each variable.
        joint: Compute the joint posterior of the variables.
        mpe: Find the most probable explanation: the most probable joint state of all variables.
        map: Find the most probable joint state of the given variables, with the rest summed out.
        probability: Compute the probability of the evidence: a density if a finding is a continuous value.
        bounds: Compute bounds on the probability of the evidence. A larger --memory-limit tightens them.
        best: With --mpe or --map, the number of most probable assignments to list.
        top: The number of states to print for each variable, or 0 for all. Default: 20, or all in JSON.
        plan: Print the inference plan and its cost without running it.
        method: Exact: auto, elimination or junction-tree. Approximate: sample (the best general choice),
            likelihood-weighting, gibbs or loopy.
        seconds: The running time of an approximate method. Default: 1. With --mpe or --map, a timeout that
            returns the best assignment so far. For an exact posterior that needs cutset conditioning to fit
            in memory, the maximum estimated time. Default: 300.
        samples: The number of samples to draw, with no time limit.
        seed: The random seed. With --samples, it makes the estimate reproducible.
        order: The variable elimination order.
    """
    mode = _select_mode(
        variables, {"joint": joint, "mpe": mpe, "map": map, "probability": probability, "bounds": bounds}
    )
    _validate_search_options(mode, best, has_plan_options=plan or method != "auto" or bool(order))
    net = model_input.load_network(model)
    has_equations = not net.is_discrete and any(isinstance(node, ss.EquationNode) for node in net.nodes)
    sampling_options = _validate_sampling_options(
        method, "plan" if plan else mode, has_equations, seconds=seconds, samples=samples, seed=seed
    )
    if plan or mode in ("mpe", "map", "bounds"):
        net._require_discrete(f"--{'plan' if plan else mode}")
    net = net.do(parse_interventions(do, net)) if do else net
    variables = tuple(parse_targets(net, variables))
    options: dict[str, Any] = {
        "evidence": evidence_arguments.parse_evidence(net),
        "method": method,
        "order": parse_variable_names(net, order) or None,
        "memory_limit": memory_limit,
    }
    options |= sampling_options
    with show_progress():
        if plan:
            answer = _describe_plans(net, mode, variables, options, as_json)
        elif mode in ("mpe", "map"):
            answer = _run_explanation_query(net, variables, best, options, as_json)
        elif mode == "bounds":
            answer = _run_bounds_query(net, options, as_json)
        elif mode == "probability":
            answer = _run_probability_query(net, options, as_json)
        elif mode == "joint":
            joint_posterior = net.query(variables, **options)
            answer = _format_joint(joint_posterior, top, as_json)
            answer = _add_diagnostics(
                answer, [joint_posterior], getattr(joint_posterior, "run", None), as_json
            )
        else:
            posteriors, run = _compute_posteriors(net, variables, options)
            answer = _format_posteriors(posteriors, top, quantiles, as_json)
            answer = _add_diagnostics(answer, posteriors.values(), run, as_json)
    if as_json:
        print_json(answer)
    else:
        print(answer)


def _select_mode(variables: Sequence[str], flags: Mapping[QueryMode, bool]) -> QueryMode:
    modes = [name for name, is_set in flags.items() if is_set]
    if not modes:
        return "query" if variables else "marginals"
    if len(modes) > 1:
        raise UsageError(f"--{modes[0]} and --{modes[1]} are different query types. Give one.")
    if modes[0] in ("joint", "map") and not variables:
        raise UsageError(f"--{modes[0]} needs the variables to query.")
    if modes[0] in ("mpe", "probability", "bounds") and variables:
        advice = "For only some, use --map." if modes[0] == "mpe" else "Give the event with -e NAME=STATE."
        raise UsageError(f"--{modes[0]} takes no variables. {advice}")
    return modes[0]


def _validate_sampling_options(
    method: str, mode: str, has_equations: bool, **options: float | None
) -> dict[str, float]:
    """Return the `options` that were set, and reject those that do not apply to `method` and `mode`."""
    set_options = {name: value for name, value in options.items() if value is not None}
    unused = [name for name in set_options if name != "seconds" or mode in ("plan", "bounds")]
    if unused and method not in _APPROXIMATE_METHODS and not (has_equations and method == "auto"):
        raise UsageError(f"--{unused[0]} is for estimates. Add --method sample, or leave it out.")
    if method in _APPROXIMATE_METHODS and mode in ("plan", "mpe", "map"):
        raise UsageError(f"--{mode} cannot go with --method {method}, which only estimates probabilities.")
    return set_options


def _compute_posteriors(
    net: ss.Network[Any], variables: Sequence[str], options: Mapping[str, Any]
) -> tuple[dict[str, Any], ss.EstimateDiagnostics | None]:
    """Return the posteriors of `variables` or of all, and the diagnostics of the run that estimated them."""
    if variables and net.is_discrete and options["method"] not in _APPROXIMATE_METHODS:
        return {name: net.query(name, **options) for name in variables}, None
    marginals = net.marginals(variables=list(dict.fromkeys(variables)) or None, **options)
    return {name: marginals[name] for name in variables or marginals}, getattr(marginals, "run", None)


def _add_diagnostics(
    answer: object, results: Iterable[Any], run: ss.EstimateDiagnostics | None, as_json: bool
) -> object:
    """Append `run`, if `results` are estimates. JSON has fixed fields, so it goes to standard error then."""
    if run is None:
        return answer
    if not as_json:
        return f"{answer}\n\n{run}"
    tables = [result for result in results if isinstance(result, ss.Distribution)]
    if errors := [np.max(table.stderr) for table in tables if table.stderr is not None]:
        print(f"The largest standard error is {max(errors):.2g}.", file=sys.stderr)
    print(run, file=sys.stderr)
    return answer


def _format_posteriors(
    posteriors: Mapping[str, Any], top: int, quantiles: Sequence[float], as_json: bool
) -> object:
    discrete = {name: item for name, item in posteriors.items() if isinstance(item, ss.Distribution)}
    if as_json:
        return {
            name: item.to_dict() if name in discrete else summarize_distribution(item, quantiles)
            for name, item in posteriors.items()
        }
    tables = [format_entries(posterior, top or sys.maxsize) for posterior in discrete.values()]
    if continuous := [item for name, item in posteriors.items() if name not in discrete]:
        tables.append(format_summaries(continuous, quantiles))
    return "\n\n".join(tables)


def _format_joint(joint: Any, top: int, as_json: bool) -> object:
    if not isinstance(joint, ss.Distribution):
        # The caller appends the diagnostics of an estimate.
        return joint.to_dict() if as_json else repr(joint).removesuffix(f"\n{getattr(joint, 'run', None)}")
    if as_json:
        return {"states": joint.states, "probabilities": joint.to_numpy().tolist()}
    return joint.ranked(top or None) if joint.exact else format_entries(joint, top or sys.maxsize)


def _run_probability_query(net: ss.Network[Any], options: Mapping[str, Any], as_json: bool) -> object:
    logarithm: Any = net.log_probability(**options)
    is_density = any(isinstance(finding, float) for finding in options["evidence"].values())
    subject = f"{'Density' if is_density else 'Probability'} of the evidence"
    if (run := getattr(logarithm, "run", None)) is None:
        if as_json:
            return _to_probability_record(net.probability(**options), logarithm)
        return f"{subject}: {format_log_probability(logarithm)}\nNatural logarithm: {logarithm:.9g}"
    if as_json:
        if logarithm.stderr is not None:
            print(f"The logarithm's standard error is {logarithm.stderr:.2g}.", file=sys.stderr)
        return _add_diagnostics(
            _to_probability_record(float(logarithm.exp()), float(logarithm)), (), run, True
        )
    low, high = map(format_log_probability, logarithm.interval())
    return (
        f"{subject}: about {format_log_probability(logarithm)} (95% interval {low} to {high})\n"
        f"Natural logarithm: {logarithm!r}\n\n{run}"
    )


def _to_probability_record(probability: float, logarithm: float) -> object:
    return to_json_value({"probability": probability, "log_probability": logarithm})


def _describe_plans(
    net: ss.Network, mode: QueryMode, variables: Sequence[str], options: Mapping[str, Any], as_json: bool
) -> object:
    targets: Sequence[Sequence[str] | None] = variables if mode == "query" else [variables or None]
    kind: Any = "query" if mode == "joint" else mode
    plans = [net.plan(target, question=kind, **options) for target in targets]
    return [plan.to_dict() for plan in plans] if as_json else "\n\n".join(str(plan) for plan in plans)


def _validate_search_options(mode: str, best: int | None, has_plan_options: bool) -> None:
    """Validate --best and --bounds. `has_plan_options` is whether --method, --order or --plan is set."""
    if best is not None and mode not in ("mpe", "map"):
        raise UsageError("--best lists explanations. Add --mpe, or --map with some variables.")
    if best == 0:
        raise UsageError("--best is a number of explanations, 1 or more.")
    if has_plan_options and (best is not None or mode == "bounds"):
        raise UsageError(f"--{'best' if best else 'bounds'} cannot go with --method, --order or --plan.")


def _run_explanation_query(
    net: ss.Network, variables: Sequence[str], best: int | None, options: Mapping[str, Any], as_json: bool
) -> object:
    """Return the MAP assignment of `variables`, or the MPE if there are none."""
    result: ss.Explanation | ss.Explanations
    if best is None:
        result = net.map(variables, **options) if variables else net.mpe(**options)
    else:
        limits = {name: options.get(name) for name in ("memory_limit", "seconds")}
        result = net.explanations(best, options["evidence"], variables or None, **limits)
    return to_json_value(result) if as_json else result.to_text()


def _run_bounds_query(net: ss.Network, options: Mapping[str, Any], as_json: bool) -> object:
    result = net.probability_bounds(options["evidence"], memory_limit=options["memory_limit"])
    if as_json:
        return to_json_value(result)
    logarithm = f"{result.log_lower:.9g}"
    if not result.exact:
        logarithm = f"between {logarithm} and {result.log_upper:.9g}"
    return f"Probability of the evidence: {result}\nNatural logarithm: {logarithm}"
