import numpy as np
import pandas as pd
import pytest

import sepset as ss

STUDENT = ss.example("student")
BODY = ss.Network([
    ss.Node("Sex", ["female", "male"], [0.5, 0.5]),
    ss.GaussianNode("Height", intercept=[165, 178], std=[6, 7], parents=["Sex"]),
])  # fmt: skip


def test_named_scenarios_override_shared_evidence():
    scenarios = {"smart": {"Intelligence": "high"}, "default": {}}
    table = STUDENT.compare_scenarios(["SAT", "Grade"], scenarios, evidence={"Intelligence": "low"})
    assert table["SAT", "high"].to_dict() == {"smart": 0.8, "default": 0.05}
    assert list(table.columns.unique("variable")) == ["SAT", "Grade"]


def test_frame_rows_and_stored_cases_are_scenarios():
    frame = pd.DataFrame({"Intelligence": ["high", None]}, index=["smart", "anyone"])
    stored = ss.Network(STUDENT.nodes, cases={"smart": {"Intelligence": "high"}, "anyone": {}})
    for table in STUDENT.compare_scenarios("SAT", frame), stored.compare_scenarios("SAT"):
        assert table["SAT", "high"].to_dict() == {"smart": 0.8, "anyone": 0.275}


def test_subgroups_omit_impossible_combinations():
    table = ss.example("asia").compare_scenarios("xray", by=["lung", "either"])
    assert table["xray", "yes"].to_dict() == {("yes", "yes"): 0.98, ("no", "yes"): 0.98, ("no", "no"): 0.05}


def test_continuous_target_has_mean_and_deviation():
    table = BODY.compare_scenarios("Height", {"all": {}}, by="Sex")
    assert table.index.names == ["scenario", "Sex"]
    assert table.loc[("all", "male"), "Height"].to_dict() == pytest.approx({"mean": 178, "std": 7})


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ({}, ss.EvidenceError, "nothing to compare"),
        ({"scenarios": {"lung": "yes"}}, ss.EvidenceError, "In the scenario 'lung': Evidence maps"),
        ({"scenarios": {"a": {"lung": "yse"}}}, ss.EvidenceError, "In the scenario 'a': 'lung' has no state"),
        ({"scenarios": {"a": {"lung": "yes", "either": "no"}}}, ss.ImpossibleEvidence, "scenario 'a'"),
        ({"by": "lung", "evidence": {"lung": "yes"}}, ss.EvidenceError, "both in by= and observed"),
    ],
)
def test_rejects_invalid_scenarios(arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        ss.example("asia").compare_scenarios("xray", **arguments)


@pytest.mark.parametrize("null", [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT])
def test_null_finding_is_unobserved(null):
    evidence, padded = {"SAT": "high"}, {"SAT": "high", "Grade": null}
    for _ in range(5):  # repeated queries use cached programs
        assert STUDENT.query("Letter", padded) == STUDENT.query("Letter", evidence)
        assert STUDENT.mpe(padded).assignment == STUDENT.mpe(evidence).assignment
    assert STUDENT.probability(padded) == pytest.approx(0.275)
    options = {"method": "sample", "samples": 200, "seed": 0}
    assert (
        STUDENT.query("Letter", padded, **options)["weak"]
        == STUDENT.query("Letter", evidence, **options)["weak"]
    )
    assert STUDENT.sample(5, seed=0, evidence=padded).equals(STUDENT.sample(5, seed=0, evidence=evidence))
    assert BODY.query("Height", {"Height": null, "Sex": null}).mean == pytest.approx(171.5)


def test_lists_the_estimated_targets():
    network = ss.Network([ss.GaussianNode("X"), ss.EquationNode("Y", "X^3 + Normal(0, 1)")])
    assert network.compare_scenarios("X", [{}]).attrs["estimated"] == []
    assert network.compare_scenarios("Y", [{}], samples=100, seed=0).attrs["estimated"] == ["Y"]
