"""The same pgmpy programs on pgmpy and on `sepset.pgmpy`: `python -m benchmarks.pgmpy_programs`."""

import logging
import os
import time
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

import sepset as ss
from benchmarks import networks
from benchmarks.report import Section, format_number, format_ratio, make_speedup_target
from benchmarks.runner import Runner

NETWORKS = ("asia", "child", "alarm", "hepar2", "pathfinder", "andes", "pigs", "munin2")
PACKAGES = ("pgmpy", "sepset.pgmpy")
MIN_SPEEDUP = 20
CASE_COUNT = 8
MIN_TIMING_SECONDS = 0.3
HEADER = ["Network", "Variables", "Workload", "pgmpy, ms", "sepset.pgmpy, ms", "Speed-up", "Agree"]


def build_model(package: str, net: ss.Network) -> Any:
    model = import_module(f"{package}.models").DiscreteBayesianNetwork()
    model.add_nodes_from(net.variables)
    model.add_edges_from(net.dag.arcs)
    cpd = import_module(f"{package}.factors.discrete").TabularCPD
    for name, states, parents, table in networks.extract_nodes(net):
        names = {variable: list(net[variable].states) for variable in (name, *parents)}
        values = table.reshape(-1, len(states)).T
        model.add_cpds(cpd(name, len(states), values, list(parents), list(table.shape[:-1]), names))
    return model


def measure_best_ms(call: Callable[[], Any], *, warm: bool) -> tuple[float, Any]:
    """Return the minimum milliseconds of `call`, and its result. `warm` adds three untimed calls first."""
    for _ in range(3 * warm):
        call()
    durations: list[float] = []
    while sum(durations) < MIN_TIMING_SECONDS:
        started = time.perf_counter()
        result = call()
        durations.append(time.perf_counter() - started)
    return 1e3 * min(durations), result


def time_queries(package: str, model: Any, net: ss.Network, pattern: str) -> tuple[float, Any]:
    engine, target = (
        import_module(f"{package}.inference").VariableElimination(model),
        networks.select_target(net),
    )
    cases = networks.generate_cases(net, pattern, CASE_COUNT, unobserved=target)
    ms, answers = measure_best_ms(
        lambda: [engine.query([target], case, show_progress=False).values for case in cases],
        warm=package != "pgmpy",
    )
    return ms / CASE_COUNT, np.array(answers)


def time_predictions(package: str, model: Any, net: ss.Network, shape: tuple[int, int]) -> tuple[float, Any]:
    """Return the milliseconds of `predict` and each completed row's log probability, which ignores ties."""
    (absent_count, max_rows), target = shape, networks.select_target(net)
    targets = [target, *net.dag.children(target), *net[target].parents][:absent_count]
    frame = net.sample(min(max_rows, choose_row_count(net)), seed=0).astype(str).drop(columns=targets)
    ms, filled = measure_best_ms(lambda: model.predict(frame, n_jobs=1), warm=package != "pgmpy")
    return ms, net.log_likelihood(filled).to_numpy()


def choose_row_count(net: ss.Network) -> int:
    return 100 if len(net) < 30 else 20 if len(net) < 100 else 3


def measure_workloads(
    title: str, note: str, workloads: Sequence[tuple[str, Any, Any]], names: Sequence[str]
) -> Section:
    rows, ratios, agreed = [], {}, True
    for name in names:
        net = networks.load_network(name)
        models = [build_model(package, net) for package in PACKAGES]
        for label, run, setting in workloads:
            (pgmpy_ms, expected), (sepset_ms, actual) = map(
                run, PACKAGES, models, [net] * 2, [setting] * 2, strict=True
            )
            # pgmpy leaves a file's rounded rows as they are, and sepset makes them sum to 1.
            agreed &= (same := bool(np.allclose(actual, expected, rtol=1e-6, atol=1e-6)))
            ratios[f"{name}, {label}"] = ratio = pgmpy_ms / sepset_ms
            figures = [
                format_number(pgmpy_ms),
                format_number(sepset_ms),
                format_ratio(ratio),
                "yes" if same else "**no**",
            ]
            rows.append([name, f"{len(net):,}", label, *figures])
    worst = min(ratios, key=ratios.__getitem__)
    target = make_speedup_target(
        f"Warm {title} against pgmpy", MIN_SPEEDUP, ratios[worst], f"at worst ({worst})"
    )
    return Section(f"Warm {title}", HEADER, rows, [target], note, agreed)


def prepare_dynamic_query(package: str, slice_count: int) -> Callable[[], Any]:
    """Filter a hidden Markov model of four states, with an observation in every slice."""
    model = import_module(f"{package}.models").DynamicBayesianNetwork(
        [(("H", 0), ("O", 0)), (("H", 0), ("H", 1))]
    )
    cpd = import_module(f"{package}.factors.discrete").TabularCPD
    transition, emission = np.random.default_rng(0).dirichlet(np.ones(4), (2, 4))
    model.add_cpds(
        cpd(("H", 0), 4, np.full((4, 1), 0.25)),
        cpd(("H", 1), 4, transition.T, [("H", 0)], [4]),
        cpd(("O", 0), 4, emission.T, [("H", 0)], [4]),
    )
    model.initialize_initial_state()
    engine, target = import_module(f"{package}.inference").DBNInference(model), ("H", slice_count - 1)
    evidence = {("O", step): step % 4 for step in range(slice_count)}
    return lambda: engine.forward_inference([target], evidence)[target].values


def prepare_approximate_query(package: str, name: str) -> Callable[[], Any]:
    net = networks.load_network(name)
    engine = import_module(f"{package}.inference").ApproxInference(build_model(package, net))
    target, leaf = networks.select_target(net), net.dag.topological_order[-1]
    states, evidence = {target: list(net[target].states)}, {leaf: net.sample(1, seed=0)[leaf].iloc[0]}
    return lambda: engine.query([target], evidence=evidence, state_names=states, seed=0).values


def prepare_gibbs_sampling(package: str, size: int) -> Callable[[], Any]:
    sampler = import_module(f"{package}.sampling").GibbsSampling(build_model(package, ss.example("student")))
    return lambda: sampler.sample(size=size, seed=0).mean().to_numpy()


def prepare_exhaustive_search(package: str, variable_count: int) -> Callable[[], Any]:
    data = ss.example("student").sample(5000, seed=0).iloc[:, :variable_count]
    estimators = import_module(f"{package}.estimators")
    return lambda: estimators.BIC(data).score(estimators.ExhaustiveSearch(data).estimate())


def prepare_independence_test(package: str, row_count: int) -> Callable[[], Any]:
    data = ss.example("student").sample(row_count, seed=0)
    chi_square = import_module(f"{package}.estimators.CITests").chi_square
    return lambda: chi_square("SAT", "Letter", ["Grade", "Difficulty"], data, boolean=False)


def prepare_adjustment_sets(package: str, path_count: int) -> Callable[[], Any]:
    """Enumerate the sets that block `path_count` back-door paths of two variables each."""
    edges = [("X", "Y")]
    for index in range(path_count):
        edges += [(f"A{index}", "X"), (f"A{index}", f"B{index}"), (f"B{index}", "Y")]
    engine = import_module(f"{package}.inference").CausalInference(
        import_module(f"{package}.base").DAG(edges)
    )
    return lambda: len(engine.get_all_backdoor_adjustment_sets("X", "Y"))


def prepare_joint_gaussian(package: str, node_count: int) -> Callable[[], Any]:
    model_class = import_module(f"{package}.models").LinearGaussianBayesianNetwork
    model = model_class.get_random(node_count, edge_prob=2 / node_count, seed=0)
    return lambda: np.column_stack(model.to_joint_gaussian())


# The call, the unit of its size, the function that prepares it, its sizes, and the absolute tolerance.
OTHER_CALLS: list[tuple[str, str, Callable[[str, Any], Callable[[], Any]], Sequence[Any], float]] = [
    ("DBNInference.forward_inference", "slices", prepare_dynamic_query, (5, 100), 1e-6),
    ("ApproxInference.query", "network", prepare_approximate_query, ("asia", "alarm"), 0.03),
    ("GibbsSampling.sample", "samples", prepare_gibbs_sampling, (2000, 20_000), 0.15),
    ("ExhaustiveSearch.estimate", "variables", prepare_exhaustive_search, (3, 4), 1e-6),
    ("CITests.chi_square", "rows", prepare_independence_test, (1000, 100_000), 1e-6),
    ("get_all_backdoor_adjustment_sets", "paths", prepare_adjustment_sets, (2, 6), 0),
    ("to_joint_gaussian", "nodes", prepare_joint_gaussian, (5, 400), 1e-6),
]


def measure_other_calls(*, quick: bool) -> Section:
    rows, agreed = [], True
    for label, unit, prepare_call, sizes, tolerance in OTHER_CALLS:
        for size in sizes[:1] if quick else sizes:
            (pgmpy_ms, expected), (sepset_ms, actual) = (
                measure_best_ms(prepare_call(package, size), warm=package != "pgmpy") for package in PACKAGES
            )
            agreed &= (same := bool(np.allclose(actual, expected, rtol=1e-6, atol=tolerance)))
            figures = [format_number(pgmpy_ms), format_number(sepset_ms), format_ratio(pgmpy_ms / sepset_ms)]
            rows.append([f"`{label}`", f"{size} {unit}", *figures, "yes" if same else "**no**"])
    note = "The best of several warm calls. Results from samples agree to within their sampling error."
    return Section("Other calls", ["Call", "Size", *HEADER[3:]], rows, [], note, agreed)


def main() -> None:
    runner = Runner("pgmpy_programs", __doc__, quick="a few networks")
    options = runner.parse_args()
    os.environ.update(SEPSET_JIT="always", TQDM_DISABLE="1")
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    names = NETWORKS[:2] if options.quick else NETWORKS
    sections = [
        measure_workloads(
            "query",
            f"One variable's posterior, as the mean over {CASE_COUNT} cases of evidence, in the best of "
            "several rounds. The model is built from `TabularCPD`s, and checked for edits at every call.",
            [
                ("every leaf observed", time_queries, "leaves"),
                ("a changing fifth observed", time_queries, "fifth"),
            ],
            names,
        ),
        measure_workloads(
            "predict",
            "One call on a frame of text: 100 rows below 30 variables, 20 below 100, and otherwise 3, since "
            "pgmpy takes long over each row.",
            [
                ("one column absent", time_predictions, (1, 100)),
                ("three columns absent", time_predictions, (3, 100)),
                ("one column absent, a single row", time_predictions, (1, 1)),
            ],
            names,
        ),
        measure_other_calls(quick=options.quick),
    ]
    runner.finish("pgmpy programs", sections, options)


if __name__ == "__main__":
    main()
