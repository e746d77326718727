import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sepset as ss
from sepset.inference.discrete import component_explanation

BINARY = ["no", "yes"]


def remove_cells(frame, fraction, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < fraction)


def build_gated_network():
    gate = ss.NoisyOr({"A": {"yes": 0.8}, "B": {"yes": 0.6}, "C": {"yes": 0.7}}, leak=0.05)
    causes = [ss.Node(name, BINARY, [1 - p, p]) for name, p in zip("ABC", [0.3, 0.45, 0.2], strict=True)]
    return ss.Network([*causes, ss.Node("Effect", BINARY, gate), ss.Node("Constant", ["only"], [1.0])])


def build_body_network(*extra_nodes):
    return ss.Network([
        ss.Node("Sex", ["female", "male"], [0.5, 0.5]),
        ss.GaussianNode("Height", intercept=[165, 178], std=[6, 7], parents=["Sex"]),
        ss.GaussianNode("Weight", intercept=-100, coefficients={"Height": 1.0}, std=8),
        *extra_nodes,
    ])  # fmt: skip


@pytest.mark.filterwarnings("ignore:The table has no column")
@pytest.mark.parametrize("row_count", [5, 600])
@pytest.mark.parametrize("dropped", [0, 1])
@pytest.mark.parametrize("net", [ss.example("asia"), build_gated_network()], ids=["tables", "gates"])
def test_single_imputation_maximizes_joint_posterior(net, dropped, row_count):
    frame = remove_cells(net.sample(row_count, seed=1), 0.5).iloc[:, dropped:]
    filled = net.impute_missing(frame)
    pd.testing.assert_frame_equal(filled.mask(frame.isna()), frame)
    joint, log_likelihoods = net.query(list(frame)).to_numpy(), net.log_likelihood(filled)
    codes = np.array([frame[name].cat.codes for name in frame]).T
    expected = [joint[tuple(slice(None) if code < 0 else code for code in row)].max() for row in codes]
    np.testing.assert_allclose(np.exp(log_likelihoods), expected)


@pytest.mark.parametrize("name", ["asia", "student"])
def test_search_by_component_maximizes_joint_posterior(name, monkeypatch, kernel_mode):
    monkeypatch.setattr(component_explanation, "_MAX_MISSING_FRACTION", 1)
    net, generator = ss.example(name), np.random.default_rng(0)
    codes = np.array([generator.integers(len(node.states), size=100) for node in net.nodes]).T
    codes[generator.random(codes.shape) < 0.4] = -1
    joint, cells = net.query(list(net)).to_numpy(), codes.T.astype(np.int8, order="C")
    expected = np.array(
        [joint[tuple(slice(None) if code < 0 else code for code in row)].max() for row in codes]
    )
    is_solved = component_explanation.complete_rows(net._session.flat_network, cells)
    assert is_solved.tolist() == (expected > 0).tolist()
    np.testing.assert_allclose(joint[tuple(cells[:, is_solved])], expected[is_solved])


def test_rows_that_the_search_by_component_leaves_are_completed_or_rejected():
    chain = [ss.Node("X0", BINARY, [0.5, 0.5])]
    chain += [ss.Node(f"X{i}", BINARY, [[0.9, 0.1], [0, 1]], [f"X{i - 1}"]) for i in range(1, 20)]
    net = ss.Network(chain)
    frame = pd.DataFrame([["yes", *[None] * 19], *[["no", None, *["no"] * 18]] * 9], columns=list(net))
    assert net.impute_missing(frame).values.tolist() == [["yes"] * 20, *[["no"] * 20] * 9]
    frame.loc[9, "X18"] = "yes"  # the last variable cannot then be "no"
    with pytest.raises(ss.ImpossibleEvidence, match="row 9"):
        net.impute_missing(frame)
    assert pd.isna(net.impute_missing(frame, impossible="mark").loc[9, "X1"])


def test_nonlinear_equations_are_imputed_by_sampling():
    net = ss.Network([
        ss.Node("Exposed", BINARY, [0.5, 0.5]),
        ss.GaussianNode("Dose", intercept=[0, 3], std=1, parents=["Exposed"]),
        ss.EquationNode("Response", "Normal(Dose ^ 2, 1)"),
    ])  # fmt: skip
    frame = pd.DataFrame(
        {"Exposed": ["yes", None, None], "Dose": [None, 0.5, None], "Response": [None, None, 16]}
    )
    doses = np.linspace(-8, 8, 4001)
    weights = (np.exp(-(doses**2) / 2) + np.exp(-((doses - 3) ** 2) / 2)) * np.exp(
        -((16 - doses**2) ** 2) / 2
    )
    filled = net.impute_missing(frame)
    assert filled["Exposed"].tolist() == ["yes", "no", "yes"]
    assert filled["Dose"].tolist() == pytest.approx([3, 0.5, np.average(doses, weights=weights)], abs=0.05)
    assert filled["Response"].tolist() == pytest.approx([10, 0.25, 16], abs=0.2)
    [draws] = net.impute_missing(frame.iloc[[1] * 500], draw_count=1, seed=0)
    assert (draws["Response"].mean(), draws["Response"].std()) == pytest.approx((0.25, 1), abs=0.15)


def test_impossible_row_with_nonlinear_equations_is_named_or_marked():
    net = ss.Network([ss.GaussianNode("X"), ss.EquationNode("Square", "X ^ 2"), ss.GaussianNode("Other")])
    frame = pd.DataFrame({"X": [2.0, 2.0], "Square": [None, 5.0], "Other": [1.0, None]})
    with pytest.raises(ss.ImpossibleEvidence, match="row 1"):
        net.impute_missing(frame)
    assert net.impute_missing(frame, impossible="mark").fillna(-1).values.tolist() == [[2, 4, 1], [2, 5, -1]]


@pytest.mark.parametrize("extra_nodes", [[], [ss.GaussianNode("Noise")]])
def test_joint_mode_differs_from_marginal_modes(extra_nodes):
    first = ss.Node("A", ["x", "y"], [0.6, 0.4])
    second = ss.Node("B", ["u", "v", "w"], [[0.5, 0.5, 0], [0, 0, 1]], ["A"])
    net = ss.Network([first, second, *extra_nodes])
    filled = net.impute_missing(pd.DataFrame({name: [None] for name in net}))
    assert filled.iloc[0].tolist()[:2] == ["y", "w"]


@pytest.mark.parametrize("net", [ss.example("student"), build_gated_network()], ids=["tables", "gates"])
def test_draws_follow_joint_posterior(net):
    *missing, observed = net.variables[:4]
    evidence = {observed: net[observed].states[-1]}
    frame = pd.DataFrame(dict.fromkeys(net) | evidence, index=range(4000))
    first, second = net.impute_missing(frame, draw_count=2, seed=0)
    assert not first.equals(second)
    assert first.equals(net.impute_missing(frame, draw_count=2, seed=0)[0])
    expected = net.query(missing, evidence)
    for states, frequency in first.value_counts(missing, normalize=True).items():
        assert frequency == pytest.approx(expected[states], abs=0.03)


def test_draws_variable_with_many_states():
    net = ss.Network([ss.Node("A", range(300), np.eye(300)[280])])
    assert net.impute_missing(pd.DataFrame({"A": [np.nan]}), draw_count=1)[0]["A"].tolist() == [280]


def test_continuous_cells_get_posterior_means():
    net = build_body_network()
    frame = remove_cells(net.sample(30, seed=0), 0.5)
    filled = net.impute_missing(frame)
    for index, row in frame.iterrows():
        posteriors = net.marginals(row)
        assert filled.loc[index, "Sex"] == posteriors["Sex"].ranked()[0][0]
        for name in "Height", "Weight":
            assert filled.loc[index, name] == pytest.approx(posteriors[name].mean)


def test_continuous_draws_have_posterior_covariance():
    net = build_body_network(ss.GaussianNode("Sum", coefficients={"Height": 1, "Weight": 1}, std=0))
    [draws] = net.impute_missing(pd.DataFrame(dict.fromkeys(net, np.nan), range(3000)), draw_count=1, seed=0)
    expected = net.query(["Height", "Weight"]).covariance
    np.testing.assert_allclose(draws[["Height", "Weight"]].cov(), expected, rtol=0.08)
    np.testing.assert_allclose(draws["Sum"], draws["Height"] + draws["Weight"])


def test_logistic_child_shifts_missing_parent():
    net = build_body_network(ss.LogisticNode("Disease", BINARY, intercept=-22, coefficients={"Weight": 0.25}))
    weights = np.linspace(0, 160, 4001)
    density = net.query("Weight").pdf(weights) / (1 + np.exp(22 - 0.25 * weights))
    mean = np.average(weights, weights=density)
    frame = pd.DataFrame({"Sex": None, "Height": np.nan, "Weight": np.nan, "Disease": ["yes"]})
    filled = net.impute_missing(frame).iloc[0]
    assert (filled["Sex"], filled["Weight"]) == ("male", pytest.approx(mean, abs=0.5))
    draws = pd.concat(net.impute_missing(frame, draw_count=200, seed=0))["Weight"]
    assert draws.mean() == pytest.approx(mean, abs=2)
    assert draws.var() == pytest.approx(np.average((weights - mean) ** 2, weights=density), rel=0.3)


TYPED_NETWORK = ss.Network([
    ss.Node("Word", ["a", "b"], [0.1, 0.9]),
    ss.Node("Count", [1, 2], [0.1, 0.9]),
    ss.Node("Flag", [False, True], [0.1, 0.9]),
    ss.Node("Age", ["<=18", "(18, 65]", ">65"], [0.1, 0.8, 0.1], bins=[18, 65]),
    ss.GaussianNode("Size", intercept=2.25),
])  # fmt: skip
TYPED_CELLS = {"Word": ["a", None], "Count": [1, None], "Flag": [False, None], "Age": [7, None]}
TYPED_CELLS |= {"Size": [1.5, None], "Other": ["text", None]}
TYPED_RESULT = {"Word": ["a", "b"], "Count": [1, 2], "Flag": [False, True], "Age": [7, 42]}
TYPED_RESULT |= {"Size": [1.5, 2.25], "Other": ["text", None]}


@pytest.mark.parametrize(
    "dtypes",
    [
        {"Word": "str", "Count": "Int8", "Flag": "boolean", "Age": "Int64", "Size": "float32"},
        {"Word": object, "Count": "float64", "Flag": object, "Age": "int32[pyarrow]", "Size": "Float64"},
    ],
)
def test_keeps_pandas_dtypes_and_index(dtypes):
    frame, expected = (pd.DataFrame(cells, [7, 7]).astype(dtypes) for cells in (TYPED_CELLS, TYPED_RESULT))
    original = frame.copy()
    pd.testing.assert_frame_equal(TYPED_NETWORK.impute_missing(frame), expected)
    pd.testing.assert_frame_equal(frame, original)


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame(TYPED_CELLS),
        pl.DataFrame(TYPED_CELLS).cast({"Word": pl.Enum(["b", "a"]), "Count": pl.UInt8, "Size": pl.Float32}),
        pl.DataFrame(TYPED_CELLS).cast({"Word": pl.Categorical}),
        pa.table(TYPED_CELLS),
        pa.table(TYPED_CELLS | {"Word": pa.array(["a", None]).dictionary_encode()}),
    ],
)
def test_keeps_library_and_schema(frame):
    filled = TYPED_NETWORK.impute_missing(frame)
    assert (type(filled), filled.schema) == (type(frame), frame.schema)
    assert pa.table(filled).to_pydict() == TYPED_RESULT
    assert pa.table(frame).to_pydict() == TYPED_CELLS


@pytest.mark.parametrize("build_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_fills_columns_without_any_value(build_frame):
    filled = TYPED_NETWORK.impute_missing(build_frame({name: [None] for name in TYPED_NETWORK}))
    assert {name: pa.table(filled)[name][0].as_py() for name in ["Word", "Age", "Size"]} == {
        "Word": "b", "Age": 41.5, "Size": 2.25,
    }  # fmt: skip


def test_replaces_missing_markers_in_file(tmp_path):
    (path := tmp_path / "rows.csv").write_text("Word,Count,Flag,Age,Size\na,1,False,7,1.5\n?,NA,,,?\n")
    word, count, flag, age, size = TYPED_NETWORK.impute_missing(path).iloc[1]
    assert (word, float(count), str(flag), float(size)) == ("b", 2, "True", 2.25)
    assert 18 < float(age) <= 65


def test_binned_number_gets_posterior_mean():
    net = ss.Network([ss.Node("Age", ["young", "old"], [0.4, 0.6], bins=[0, 20, 100])])
    assert net.impute_missing(pd.DataFrame({"Age": [5, np.nan]}))["Age"].tolist() == [5, 0.4 * 10 + 0.6 * 60]


def test_drawn_bin_gives_observed_number():
    net = ss.Network([ss.Node("Age", ["<=18", ">18"], [0, 1], bins=[18])])
    frame = pd.DataFrame({"Age": [5, 20, 30, 70] + [np.nan] * 40})
    assert set(net.impute_missing(frame)["Age"][4:]) == {30}
    assert set(net.impute_missing(frame, draw_count=1, seed=0)[0]["Age"][4:]) == {20, 30, 70}


@pytest.mark.parametrize("draw_count", [None, 1])
@pytest.mark.parametrize("extra_nodes", [[], [ss.GaussianNode("Noise")]])
def test_impossible_row_raises_or_stays_incomplete(extra_nodes, draw_count):
    net = ss.Network([*ss.example("asia").nodes, *extra_nodes])
    frame = pd.DataFrame(dict.fromkeys(net) | {"lung": ["no", "yes"], "either": "no"})
    with pytest.raises(ss.ImpossibleEvidence, match=r"row 1 .*lung=yes"):
        net.impute_missing(frame, draw_count=draw_count)
    result = net.impute_missing(frame, draw_count=draw_count, impossible="mark")
    assert (result[0] if draw_count else result).notna().sum(axis=1).tolist() == [len(net), 2]


def test_rejects_invalid_input():
    net = ss.Network([ss.Node("A", BINARY, [0.2, 0.8])])
    frame = pd.DataFrame({"A": ["no", "maybe"]})
    with pytest.raises(ss.DataError, match="'maybe' is not one of its states"):
        net.impute_missing(frame)
    with pytest.raises(ss.DataError, match="draw_count"):
        net.impute_missing(frame, draw_count=0)
    with pytest.raises(ss.TooLarge, match="draw_count"):
        net.impute_missing(frame, draw_count=10**13)
    assert net.impute_missing(frame, unknown="missing")["A"].tolist() == ["no", "yes"]
    assert net.impute_missing(frame[:0]).empty
