"""`sepset identify`, `effect` and `counterfactual`."""

import pytest

import sepset as ss
from tests.causal.helpers import BACK_DOOR, FRONT_DOOR, MODIFIER, make_binary_node, make_expected_counts

ARCS = "U->X->M->Y, U->Y"


@pytest.fixture(autouse=True)
def saved_models(tmp_path):
    ss.save(BACK_DOOR, tmp_path / "back.json")
    ss.save(MODIFIER, tmp_path / "modifier.json")
    gate = ss.Node("Y", ["0", "1"], ss.NoisyOr({"X": {1: 0.5}}, leak=0.2))
    ss.save(ss.Network([make_binary_node("X", 0.5), gate]), tmp_path / "gate.json")
    make_expected_counts(FRONT_DOOR, ["X", "M", "Y"]).to_csv(tmp_path / "cases.csv", index=False)


def test_identify_reports_the_formula_and_adjustment_sets(sepset):
    result = sepset("identify", "back.json", "Y", "--do", "X", "--json").json
    assert (result["method"], result["adjustment_sets"], result["optimal"]) == ("adjustment", [["Z"]], ["Z"])
    assert "front door, through {M}" in sepset("identify", ARCS, "Y", "--do", "X", "--hidden", "U").out
    assert sepset("identify", ARCS, "Y", "--do", "X", "--latex").out.startswith(r"P(Y \mid")
    check = sepset("identify", "back.json", "Y", "--do", "X", "--adjust", "", "--json").json
    assert not check["valid"] and check["open_trail"]["variables"] == ["X", "Z", "Y"]


def test_effect_in_a_network(sepset):
    def compute_probability(model, *options):
        return sepset("effect", model, "Y", *options, "--json").json["probabilities"]["1"]

    assert compute_probability("back.json", "--do", "X=1") == pytest.approx(0.6)
    assert compute_probability("back.json", "--do", "X=0.4,0.6") == pytest.approx(0.48)
    assert compute_probability("modifier.json", "--do", "X=1", "-e", "W=1") == pytest.approx(0.9)
    contrast = sepset("effect", "back.json", "Y", "--do", "X=1", "--versus", "X=0", "--json").json
    assert contrast["states"][1]["difference"] == pytest.approx(0.3)


def test_effect_estimated_from_data(sepset):
    arguments = ("effect", ARCS, "Y", "--do", "X=1", "--data", "cases.csv", "--weights", "n", "--hidden", "U")
    result = sepset(*arguments, "--json").json
    lower, upper = result["intervals"]["1"]
    assert lower < result["probabilities"]["1"] == pytest.approx(0.57) and upper > 0.57
    assert sepset(*arguments, "--resamples", 0, "--json").json["intervals"] is None
    assert sepset(*arguments, "-e", "M=1", "--json").json["probabilities"]["1"] == pytest.approx(0.6)
    assert "+0.2400" in sepset(*arguments, "--versus", "X=0").out


def test_counterfactual_of_a_noisy_gate_requires_noisy_mechanisms(sepset):
    arguments = ("counterfactual", "gate.json", "Y", "--do", "X=0", "-e", "X=1", "-e", "Y=1")
    assert "pass --noisy-mechanisms" in sepset(*arguments).err
    assert sepset(*arguments, "--noisy-mechanisms", "--json").json["probabilities"]["1"] == pytest.approx(
        1 / 3
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["identify", "U->X->Y, U->Y", "Y", "--do", "X", "--hidden", "U"], "not identifiable"),
        (["effect", "back.json", "Y", "--do", "Y=1"], "both an outcome and a treatment"),
        (["effect", "back.json", "Y", "--do", "X"], "a variable and its state"),
        (["effect", "back.json", "Y", "--do", "x=1"], "Did you mean 'X'"),
        (["effect", "back.json", "Y", "--do", "X=1", "--do", "X=0"], "given twice"),
        (["effect", "back.json", "Y", "--do", "X=1", "--versus", "Z=0"], "--versus must set 'X'"),
        (["effect", "back.json", "Y", "--do", "X=1", "--hidden", "Z"], "go with --data"),
        (["effect", ARCS, "Y", "--do", "X=1"], "Add --data"),
        (["effect", ARCS, "Y", "--do", "X=1", "--data", "cases.csv"], "name it in --hidden"),
    ],
)
def test_rejects_invalid_arguments(sepset, arguments, message):
    outcome = sepset(*arguments)
    assert outcome.status and not outcome.out and message in outcome.err


def test_quoted_arcs_may_end_in_a_name_with_a_dash(sepset):
    status, out, _ = sepset("identify", "Drug->Rh-", "Rh-", "--do", "Drug")
    assert status == 0 and "P(Rh- | Drug)" in out


def test_effect_details_add_ratios_and_overlap(sepset):
    arguments = ["effect", "asia", "lung", "--do", "smoke=yes", "--versus", "smoke=no", "--details"]
    ratios = sepset(*arguments, "--json").json["ratios"]["yes"]
    assert (ratios["risk"]["value"], ratios["odds"]["value"]) == pytest.approx((10, 11))  # 0.1 against 0.01
    options = ["--data=cases.csv", "--estimator=weighting", "--details"]
    out = sepset("effect", "X->M", "M", "--do=X=1", "--versus=X=0", *options).out
    assert "odds ratio" in out and "min propensity" in out
    assert "--versus" in sepset(*arguments[:5], "--details").err
