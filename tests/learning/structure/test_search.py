"""The structure searches: optimality, constraints, determinism, and time and memory limits."""

import itertools
import os
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import sepset as ss
from sepset import progress
from sepset._utils import deadline, memory
from sepset.errors import ModelError, TooLarge
from sepset.graph import Dag
from sepset.learning.scores.selection import score_graph
from sepset.learning.search_limits import SearchClock
from sepset.learning.structure import order_moves, order_search
from sepset.learning.structure.constraints import Constraints
from sepset.learning.structure.search import (
    METHODS,
    find_tan_structure,
    search_structure,
)
from tests.learning.encoded_tables import (
    SCORES,
    compute_reference_family_score,
    compute_reference_score,
    draw_constraints,
    is_allowed,
    list_all_dags,
    make_cases,
    sample_chain_cases,
    sample_graph_and_cases,
    sample_independent_cases,
)

pytestmark = [
    pytest.mark.usefixtures("compiled_kernels"),
    pytest.mark.filterwarnings("ignore::sepset.errors.SepsetWarning"),
]
SCRIPT = """
import warnings
from sepset.learning import sufficient_statistics
from sepset.learning.structure.search import METHODS, search_structure
from tests.learning.encoded_tables import sample_graph_and_cases
warnings.simplefilter("ignore")
sufficient_statistics._MIN_PARALLEL_WORK = 2000
_, cases = sample_graph_and_cases(7, 7, 300)
cases.codes[6] = cases.codes[5] % 2
for method, score in [*((method, "bic") for method in METHODS), ("order", "bdeu")]:
    result = search_structure(cases, method=method, score=score)
    print(result.dag.arcs, result.unsettled, result.notes)
"""


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def low_memory(monkeypatch):
    monkeypatch.setattr(memory, "_measure_free_memory", lambda: 100e6)


def score_learned_graph(cases, score="bic", **options):
    return score_graph(cases, search_structure(cases, score=score, **options).dag, score)


def iterate_neighbours(dag):
    for arc in itertools.permutations(dag.variables, 2):
        with suppress(ModelError):
            if arc in dag.arcs:
                yield dag.without_arcs([arc])
                yield dag.with_reversed_arcs([arc])
            else:
                yield dag.with_arcs([arc])


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("seed", range(6))
def test_exact_search_matches_enumeration(score, seed):
    _, cases = sample_graph_and_cases(seed, 4, 200, max_parents=3, intervention_rate=0.3 * (seed % 2))
    constraints = draw_constraints(seed, cases.variables) if seed > 1 else Constraints()
    best = max(
        compute_reference_score(cases, dag, score) for dag in list_all_dags(4) if is_allowed(dag, constraints)
    )
    result = search_structure(cases, method="exact", score=score, constraints=constraints)
    assert is_allowed(result.dag, constraints)
    assert compute_reference_score(cases, result.dag, score) == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("method", ["hc", "tabu", "order"])
@pytest.mark.parametrize("seed", range(4))
def test_local_search_ends_at_a_local_optimum(kernel_mode, method, seed):
    _, cases = sample_graph_and_cases(seed, 5, 200, intervention_rate=0.3 * (seed % 2))
    constraints, score = draw_constraints(seed, cases.variables), SCORES[seed]
    result = search_structure(cases, method=method, score=score, constraints=constraints)
    assert is_allowed(result.dag, constraints)
    reached = score_graph(cases, result.dag, score)
    assert reached == pytest.approx(compute_reference_score(cases, result.dag, score))
    neighbour_scores = [
        compute_reference_score(cases, dag, score)
        for dag in iterate_neighbours(result.dag)
        if is_allowed(dag, constraints)
    ]
    assert max(neighbour_scores) <= reached + 1e-6


def test_order_search_reaches_the_optimum_more_often_than_hill_climbing():
    reached = dict.fromkeys(["hc", "tabu", "order"], 0)
    for seed in range(20):
        _, cases = sample_graph_and_cases(seed, 10, 1500, max_parents=3)
        scores = {method: score_learned_graph(cases, method=method) for method in [*reached, "exact"]}
        assert scores["hc"] - 1e-6 <= min(scores.values()) <= max(scores.values()) <= scores["exact"] + 1e-6
        for method in reached:
            reached[method] += scores[method] > scores["exact"] - 1e-6
    assert reached["hc"] < reached["tabu"] <= reached["order"]
    assert reached["order"] >= 18


def test_order_search_scores_at_least_the_true_graph():
    for seed in range(3):
        dag, cases = sample_graph_and_cases(seed, 60, 5000, max_parents=3)
        assert score_learned_graph(cases) >= score_graph(cases, dag)


def test_default_score_finds_an_arc_with_impossible_entries_that_bic_misses():
    parent = np.arange(100) % 20
    cases = make_cases([parent, parent % 10], [20, 10])
    assert not search_structure(cases, score="bic").dag.arcs
    assert len(search_structure(cases).dag.arcs) == 1


def test_order_search_replaces_a_full_cache(monkeypatch):
    dag, cases = sample_graph_and_cases(1, 60, 5000, max_parents=3)
    monkeypatch.setattr(order_moves, "_MAX_CACHE_SLOTS", 2**13)
    assert score_learned_graph(cases) >= score_graph(cases, dag)


@pytest.mark.parametrize("seed", range(3))
def test_merged_regions_give_a_legal_graph_with_exact_scores(seed, monkeypatch):
    dag, cases = sample_graph_and_cases(seed, 40, 2000, max_parents=3)
    constraints = Constraints(required=dag.arcs[:3], forbidden=dag.arcs[3:6], max_parents=3)
    monkeypatch.setattr(order_search, "_MIN_REGION_VARIABLES", 4)
    merge_regions, totals = order_search._IteratedOrderSearch._merge_regions, []

    def merge_and_check(search):
        merge_regions(search)
        assert len(search._searches) >= 4
        names = cases.variables
        merged = Dag(
            [(names[p], names[c]) for c, parents in enumerate(search.parents) for p in parents], names
        )
        assert is_allowed(merged, constraints)
        totals.append(score_graph(cases, merged))
        assert search._scores.sum() == pytest.approx(totals[-1], rel=1e-12)

    monkeypatch.setattr(order_search._IteratedOrderSearch, "_merge_regions", merge_and_check)
    search_structure(cases, score="bic", constraints=constraints)
    assert np.all(np.diff(totals) > -1e-4)
    assert totals[-1] > score_learned_graph(cases, method="hc", constraints=constraints)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_satisfies_constraints(method):
    for seed in range(25):
        _, cases = sample_graph_and_cases(seed, 8, 500, max_parents=3)
        constraints = draw_constraints(seed, cases.variables, [1] if method == "chow-liu" else [None, 1, 2])
        assert is_allowed(search_structure(cases, method=method, constraints=constraints).dag, constraints)


@pytest.mark.parametrize("method", METHODS)
def test_degenerate_tables(kernel_mode, method):
    assert search_structure(sample_independent_cases(0, [3], 10), method=method).dag == Dag(variables=["v0"])
    assert not search_structure(sample_independent_cases(0, [2, 2], 1), method=method).dag.arcs
    assert not search_structure(
        sample_chain_cases(100), method=method, constraints=Constraints(max_parents=0)
    ).dag.arcs
    column = np.arange(60) % 3
    result = search_structure(make_cases([column, column * 0, column], [3, 1, 3]), method=method)
    assert result.dag.variables == ("v0", "v1", "v2")
    assert {*result.dag.arcs[0]} == {"v0", "v2"}
    assert result.unsettled == result.dag.arcs[:1] == result.dag.arcs


@pytest.mark.parametrize("method", METHODS)
def test_variables_with_the_maximum_state_count(method):
    cases = sample_independent_cases(0, [255, 255, 255, 2], 3000)
    cases.codes[3] = cases.codes[0] % 2
    result = search_structure(cases, method=method, score="bdeu", equivalent_sample_size=50)
    assert result.dag.cpdag().adjacent("v0", "v3")
    assert score_graph(cases, result.dag, "bdeu", 50) == pytest.approx(
        compute_reference_score(cases, result.dag, "bdeu", 50)
    )


@pytest.mark.parametrize("method", ["order", "hc", "tabu", "chow-liu", "exact"])
def test_interventions_and_constraints_determine_directions(method):
    chain = Dag([("v0", "v1"), ("v1", "v2")])
    observed = search_structure(sample_chain_cases(), method=method)
    assert observed.dag.is_equivalent(chain)
    assert observed.unsettled == observed.dag.arcs
    for result in (
        search_structure(sample_chain_cases(intervention_rate=0.4), method=method),
        search_structure(
            sample_chain_cases(), method=method, constraints=Constraints(tiers=["v0", ["v1", "v2"]])
        ),
        search_structure(
            sample_chain_cases(), method=method, constraints=Constraints(required=[("v0", "v1")])
        ),
    ):
        assert (result.dag, result.unsettled) == (chain, ())


@pytest.mark.parametrize("method", ["order", "hc", "tabu"])
def test_result_scores_at_least_the_start_graph(method):
    _, cases = sample_graph_and_cases(3, 10, 1500, max_parents=3)
    best = search_structure(cases, score="bic", method="exact")
    assert score_learned_graph(cases, method=method, start=best.dag) == pytest.approx(
        score_graph(cases, best.dag)
    )
    dense_dag = Dag([(f"v{i}", "v0") for i in range(1, 10)])
    assert score_learned_graph(cases, method=method, start=dense_dag) > score_graph(cases, dense_dag)


@pytest.mark.parametrize("seed", range(12))
def test_chow_liu_matches_enumeration(seed):
    _, cases = sample_graph_and_cases(seed, 4, 200, intervention_rate=0.4 * (seed % 2))
    constraints = draw_constraints(seed, cases.variables, [1]) if seed > 3 else Constraints(max_parents=1)
    best = max(
        compute_reference_score(cases, dag, "likelihood")
        for dag in list_all_dags(4)
        if is_allowed(dag, constraints)
    )
    result = search_structure(cases, method="chow-liu", constraints=constraints)
    assert compute_reference_score(cases, result.dag, "likelihood") == pytest.approx(best, abs=1e-6)


def test_tan_is_a_maximum_spanning_tree_given_the_target():
    _, cases = sample_graph_and_cases(0, 15, 400)

    def compute_information(a, b):
        a, b = map(cases.variables.index, (a, b))
        return compute_reference_family_score(
            cases, (3, a, b), "likelihood", 1
        ) - compute_reference_family_score(cases, (3, b), "likelihood", 1)

    features = [name for name in cases.variables if name != "v3"]
    complete = nx.Graph(
        (a, b, {"weight": compute_information(a, b)}) for a, b in itertools.combinations(features, 2)
    )
    dag = find_tan_structure(cases, "v3")
    assert dag.children("v3") == tuple(features)
    assert max(len(dag.parents(name)) for name in dag) == 2
    total = sum(compute_information(a, b) for a, b in dag.arcs if a != "v3")
    assert total == pytest.approx(nx.maximum_spanning_tree(complete).size("weight"))


def test_tan_accepts_missing_cells():
    cases = sample_chain_cases()
    cases.codes[1, ::3] = 255
    assert find_tan_structure(cases, "v0").cpdag().adjacent("v1", "v2")


@pytest.mark.parametrize("method", METHODS)
def test_timeout_stops_the_search_with_a_legal_graph(method, monkeypatch):
    """The simulated time advances by one second at each deadline check."""
    _, cases = sample_graph_and_cases(0, 12, 500)
    constraints = Constraints(required=[("v1", "v2")], forbidden=[("v3", "v4")], max_parents=3)
    check_deadline, elapsed_seconds = SearchClock.check_deadline, 0

    def advance_and_check(clock):
        nonlocal elapsed_seconds
        elapsed_seconds += 1
        check_deadline(clock)

    def run_search(seconds):
        nonlocal elapsed_seconds
        elapsed_seconds = 0
        return search_structure(cases, score="bic", method=method, seconds=seconds, constraints=constraints)

    monkeypatch.setattr(deadline, "perf_counter", lambda: elapsed_seconds)
    monkeypatch.setattr(SearchClock, "check_deadline", advance_and_check)
    unlimited, required_seconds = run_search(None), elapsed_seconds
    assert run_search(required_seconds + 1) == unlimited
    assert not unlimited.timed_out
    scores = []
    for seconds in np.unique(np.geomspace(1, required_seconds, 12).round()).tolist():
        result = run_search(seconds)
        assert result.timed_out
        assert f"stopped after {seconds:g} s" in result.notes[-1]
        assert elapsed_seconds <= seconds + (method == "pc")  # PC also starts to confirm its colliders
        assert is_allowed(result.dag, constraints)
        scores.append(score_graph(cases, result.dag))
    if method not in ("pc", "chow-liu"):
        assert np.all(np.diff([*scores, score_graph(cases, unlimited.dag)]) > -1e-6)
        assert scores[-1] > scores[0]


@pytest.mark.parametrize("method", METHODS)
def test_progress_listener_can_cancel(method):
    def cancel(task, done, total):
        assert 0 <= done <= total
        raise KeyboardInterrupt

    with progress.listening(cancel), pytest.raises(KeyboardInterrupt):
        search_structure(sample_chain_cases(), method=method)


def test_graphs_are_independent_of_hash_seed_thread_count_and_jit_mode():
    def run_script(seed, threads, jit):
        settings = {"PYTHONHASHSEED": seed, "SEPSET_THREADS": threads, "SEPSET_JIT": jit}
        root = Path(__file__).parents[3]
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=os.environ | settings, cwd=root)

    assert run_script("1", "1", "never") == run_script("2", "3", "always")


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "a -> b is both required and forbidden"),
        ({"required": [("a", "b"), ("b", "c"), ("c", "a")]}, "cannot all hold.*cycle: a -> b -> c -> a"),
        ({"required": [("b", "a")], "tiers": ["a", "b"]}, "b -> a points from tier 2 back into tier 1"),
        ({"tiers": [["a", "b"], ["b"]]}, "'b' is in both tier 1 and tier 2"),
        ({"required": [("a", "c"), ("b", "c")], "max_parents": 1}, "'c' is required.*max_parents is 1"),
        ({"max_parents": -1}, "max_parents must be an integer"),
        ({"required": ("a", "b")}, "pair"),
    ],
)
def test_rejects_contradictory_constraints(constraints, message):
    with pytest.raises(ModelError, match=message):
        Constraints(**constraints)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "taboo"}, "Did you mean 'tabu'"),
        ({"seconds": 0}, "seconds must be a number above 0"),
        ({"method": "pc", "alpha": 5}, "above 0 and below 1"),
        ({"method": "pc", "test": "chi"}, "Did you mean 'chi2'"),
        ({"constraints": Constraints(forbidden=[("v0", "V1")])}, "no variable 'V1'. Did you mean 'v1'"),
        (
            {"constraints": Constraints(tiers=["v1", "v0"]), "start": Dag([("v0", "v1")])},
            "constraints forbid",
        ),
        ({"constraints": Constraints([("v1", "v0")]), "start": Dag([("v0", "v1")])}, "conflicts.*cycle"),
        ({"constraints": Constraints(max_parents=0), "start": Dag([("v0", "v1")])}, "the limit is 0"),
        ({"constraints": Constraints([("v0", "v2"), ("v1", "v2")]), "method": "chow-liu"}, "only one"),
    ],
)
def test_rejects_invalid_options(options, message):
    with pytest.raises(ModelError, match=message):
        search_structure(sample_chain_cases(20), **options)


def test_exact_search_rejects_too_many_variables():
    with pytest.raises(TooLarge, match="at most 22 variables, and there are 23"):
        search_structure(sample_independent_cases(0, [2] * 23, 10), method="exact")


@pytest.mark.parametrize("method", [*METHODS, "tan"])
def test_wide_search_is_rejected_before_allocation(low_memory, method):
    cases = sample_independent_cases(0, [2] * 4000, 20)

    def run_search():
        with pytest.raises(ss.TooLarge, match="over 4,000 variables needs"):
            find_tan_structure(cases, "v0") if method == "tan" else search_structure(cases, method=method)

    assert measure_peak_bytes(run_search) < 4000**2 / 4


@pytest.mark.parametrize("learner", [ss.learn, ss.learn_structure, ss.bootstrap, ss.pc])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_every_learner_checks_memory(low_memory, learner, missing):
    rng = np.random.default_rng(0)
    cells = np.where(rng.random((40, 1000)) < missing, np.nan, rng.integers(2, size=(40, 1000)))
    with pytest.raises(ss.TooLarge, match="`ignore`"):
        learner(pd.DataFrame(cells).add_prefix("v"))


def test_exact_search_checks_memory_for_its_tables(low_memory):
    with pytest.raises(ss.TooLarge, match="over 20 variables needs"):
        search_structure(sample_independent_cases(0, [2] * 20, 20), method="exact")
