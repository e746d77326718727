"""Threshold arcs, and the smoothing across neighbouring bins that their CPTs need."""

from itertools import product
from math import exp, log, log1p

import numpy as np
import pandas as pd
import pytest

import sepset as ss
from sepset.learning.structure.threshold_arcs import compute_log_bayes_factors
from sepset.tables.executors import sizes

ARC = ("Age", "Saved")


def make_passengers(row_count=600, seed=0, child_age=8):
    """Return rows in which women and children are saved with probability 0.95, and men with 0.4."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame({"Age": generator.uniform(0, 80, row_count)})
    frame["Sex"] = generator.choice(["female", "male"], row_count)
    frame["Deck"] = generator.choice(["A", "B", "C"], row_count)
    is_first = (frame["Sex"] == "female") | (frame["Age"] < child_age)
    frame["Saved"] = generator.random(row_count) < np.where(is_first, 0.95, 0.4) - 0.3 * (
        frame["Deck"] == "C"
    )
    return frame


def test_bayes_factor_equals_enumeration_of_edges_and_split_rows():
    counts = np.random.default_rng(0).poisson(3, (4, 3, 2)).astype(float)

    def score_row(row):
        terms = [count * log(count) - log1p(32 * count) / 2 if count else 0 for count in (*row, sum(row))]
        return sum(terms[:-1]) - terms[-1] - 0.5

    factors = [
        exp(
            sum(
                score_row(counts[:edge, row].sum(0))
                + score_row(counts[edge:, row].sum(0))
                - score_row(counts[:, row].sum(0))
                for row in np.flatnonzero(is_split)
            )
        )
        for edge, is_split in product([1, 2, 3], product([0, 1], repeat=3))
    ]
    assert compute_log_bayes_factors(counts[None], 0.5)[0] == pytest.approx(log(np.mean(factors)))


def test_learn_finds_a_threshold_that_the_search_misses():
    frame = make_passengers()
    assert ARC not in ss.learn_structure(frame, continuous=False, bins="tails").arcs
    network = ss.learn(frame)
    boy, man = (network.query("Saved", {"Sex": "male", "Age": age})[True] for age in (3, 45))
    assert boy > 0.6 and man == pytest.approx(0.3, abs=0.1)  # the truth is 0.85, from about 30 boys
    assert ARC in network.report.unsettled


def test_independent_columns_seldom_gain_an_arc():
    graphs = [ss.learn(make_passengers(seed=seed, child_age=0)).dag for seed in range(20)]
    assert sum(bool(graph.children("Age")) for graph in graphs) <= 2


@pytest.mark.parametrize(
    "options",
    [
        {"forbidden": [ARC]},
        {"max_parents": 2},
        {"tiers": [["Saved"], ["Age"]]},
        {"score": "bic"},
        {"method": "exact"},
    ],
)
def test_constraints_and_other_searches_exclude_the_arc(options):
    assert ARC not in ss.learn(make_passengers(), **options).dag.arcs


def test_tiers_settle_the_arc():
    assert ARC in ss.learn(make_passengers(), tiers=[["Age", "Sex", "Deck"], ["Saved"]]).report.settled


def test_partitioned_rows_give_the_same_network(tmp_path, monkeypatch):
    frame = make_passengers().round(3)
    frame.loc[::9, "Age"] = np.nan
    expected = ss.learn(frame)
    for index in range(3):
        frame[200 * index : 200 * (index + 1)].to_parquet(tmp_path / f"{index}.parquet")
    monkeypatch.setattr(sizes, "MAX_IN_MEMORY_CELLS", 100)
    actual = ss.learn(tmp_path)
    assert actual.dag == expected.dag and ARC in actual.dag.arcs
    assert actual["Saved"].table == pytest.approx(expected["Saved"].table)


def test_fit_and_evaluate_can_reproduce_learn():
    frame = make_passengers()
    network = ss.learn(frame)
    assert ss.fit(network.dag, frame, bins="tails", prior="auto") == network
    larger = make_passengers(1000)
    losses = [ss.evaluate(larger, "Saved", forbidden=arcs).predictions.log_loss for arcs in ([], [ARC])]
    assert losses[0] < losses[1]


def test_rows_borrow_from_neighboring_bins_only_if_that_predicts_better():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"X": generator.random(300)})
    frame["Y"], frame["Z"] = generator.random(300) < frame["X"], (frame["X"] * 30).astype(int) % 2
    edges = np.arange(1, 30) / 30
    pooled, plain = (
        ss.fit([("X", "Y"), ("X", "Z")], frame, bins={"X": edges}, prior=prior) for prior in ("auto", "k2")
    )
    truth = (np.arange(30) + 0.5) / 30
    pooled_error, plain_error = (np.abs(net["Y"].table[:, 1] - truth).mean() for net in (pooled, plain))
    assert pooled_error < 0.7 * plain_error
    assert pooled["Z"].table.max(axis=1).min() > 0.99


def test_titanic_boys_survive_more_often_than_men(shared):
    network = ss.learn(shared / "tables" / "titanic_train.csv")
    boy, man = (network.query("Survived", {"Sex": "male", "Age": age})[1] for age in (3, 45))
    assert boy > 2 * man
