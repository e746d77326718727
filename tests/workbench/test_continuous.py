import io
import math

import numpy as np
import pytest
from scipy import stats

import sepset as ss
from sepset.results.binned_distribution import BinnedDistribution
from sepset.workbench.recovery import RecoveryStore
from tests.workbench.client import ApiError, Client


@pytest.fixture
def health():
    return Client("blood_pressure")


@pytest.fixture
def plant():
    return Client("pump_plant")


def get_variable(client, name):
    return next(variable for variable in client("model")["variables"] if variable["name"] == name)


def get_rows(client, name):
    return [row["values"] for row in client("table", variable=name)["rows"]]


def create_binned_client(child_table):
    level = ss.EquationNode("Level", "Uniform(0, 10)", bins=[5])
    parents = [] if isinstance(child_table, ss.NoisyOr | ss.KOutOfN) else ["Level"]
    return Client(ss.Network([level, ss.Node("Alarm", ["off", "on"], child_table, parents)]))


# Queries


@pytest.mark.parametrize(
    ("finding", "expected_finding"), [(70, 70.0), ({"range": [80, None]}, ss.Range(80, None))]
)
def test_query_matches_the_library(health, finding, expected_finding):
    names = ["Sex", "Height", "Age"]
    response = health("query", evidence={"Weight": finding}, variables=names)
    expected = health.network.marginals({"Weight": expected_finding}, variables=names)
    assert response["stderr"] is None
    assert response["marginals"] == {"Sex": pytest.approx(expected["Sex"].to_numpy())}
    assert response["log_probability"] == pytest.approx(
        health.network.log_probability({"Weight": expected_finding})
    )
    for name in names[1:]:
        density, plot = response["densities"][name], response["densities"][name]["plot"]
        assert (density["mean"], density["std"]) == pytest.approx((expected[name].mean, expected[name].std))
        low, high = expected[name].quantile([0.002, 0.998])
        assert (plot["low"], plot["high"]) == pytest.approx((low, high), abs=(high - low) / 250)
        masses = np.diff(expected[name].cdf(np.linspace(plot["low"], plot["high"], len(plot["heights"]) + 1)))
        assert plot["heights"] == pytest.approx(masses / masses.max(), abs=1e-2)


def test_number_as_intervention_and_as_separator(health):
    densities = health("query", do={"Height": 180})["densities"]
    assert densities["Height"] == {"mean": 180, "std": 0, "stderr": None, "plot": None}
    assert densities["Weight"]["mean"] == pytest.approx(-105 + 180 + 0.2 * 50)
    assert health("trail", x="Sex", y="Weight", evidence={"Height": 170})["separated"]
    assert not health("trail", x="Sex", y="Weight", evidence={"Height": {"range": [170, None]}})["separated"]


def test_query_samples_only_where_the_exact_engine_refuses(health, plant):
    response = health("query", evidence={"Stroke": "yes"})
    expected = health.network.query("Pressure", {"Stroke": "yes"}, method="sample", samples=50_000, seed=1)
    assert response["exact"] == ["Sex", "Treated", "Stroke"]
    pressure = response["densities"]["Pressure"]
    assert pressure["mean"] == pytest.approx(expected.mean, abs=5 * pressure["stderr"])

    quick, refined = plant("query"), plant("query", refine=True)
    cooling = stats.binom.sf(1, 3, 0.2)
    assert quick["marginals"]["Cooling"][1] == pytest.approx(cooling)
    downtime = 0.05 * 24 + 0.95 * cooling * 12
    for response in (quick, refined):
        density = response["densities"]["Downtime"]
        assert density["mean"] == pytest.approx(downtime, abs=4 * density["stderr"])
        assert density["plot"]["stems"] == [[0, 1]]
    assert refined["densities"]["Loss"]["stderr"] < quick["densities"]["Loss"]["stderr"] / 3
    assert plant("query", evidence={"Loss": {"range": [100, None]}})["probability_text"].startswith("≈0.0")


def test_variable_that_depends_on_two_ranges_is_sampled_for_its_plot():
    total = ss.GaussianNode("Total", coefficients={"A": 1, "B": 1})
    client = Client(ss.Network([ss.GaussianNode("A"), ss.GaussianNode("B"), total]))
    response = client("query", evidence={name: {"range": [0, None]} for name in "AB"})
    density = response["densities"]["Total"]
    assert response["exact"] == ["A", "B"]
    assert density["mean"] == pytest.approx(2 * stats.halfnorm.mean(), abs=4 * density["stderr"])
    assert density["plot"]["low"] < density["mean"] < density["plot"]["high"]


def test_discretised_count_still_takes_numbers_and_ranges():
    client = Client(ss.Network([ss.EquationNode("Count", "Binomial(3, 0.5)")]))
    client.send_change("discretize")
    assert get_variable(client, "Count")["numeric"]
    for conditions in ({"evidence": {"Count": 2}}, {"do": {"Count": 2}}):
        assert client("query", **conditions)["marginals"]["Count"] == [0, 0, 1, 0]
    assert client("query", evidence={"Count": {"range": [2, None]}})["marginals"]["Count"] == pytest.approx(
        [0, 0, 0.75, 0.25]
    )


def test_preview_agrees_with_the_refined_answer(health, plant):
    evidence = {"Weight": {"range": [90, None]}}
    preview, refined = (health("query", evidence=evidence, refine=refine) for refine in (False, True))
    assert ("Stroke" in preview["exact"], refined["stderr"]) == (False, None)
    assert preview["marginals"]["Stroke"] == pytest.approx(
        refined["marginals"]["Stroke"], abs=4 * preview["stderr"]
    )

    preview = plant("query", evidence={"Downtime": {"range": [30, None]}})
    power, cooling = 0.05 * stats.gamma.sf(30, 4, scale=6), 0.95 * 0.104 * stats.gamma.sf(30, 4, scale=3)
    assert preview["marginals"]["Power"][1] == pytest.approx(
        power / (power + cooling), abs=4 * preview["stderr"]
    )
    assert preview["stderr"] < 0.02


@pytest.mark.parametrize(
    ("finding", "message"),
    [
        ({"range": [2, 1]}, "422 .*low <= high"),
        ({"range": [1, 2], "likelihood": [1]}, "400 .*either"),
        ({}, "400 .*either"),
        ("tall", "422 .*'Height'"),
    ],
)
def test_invalid_finding_is_rejected(health, finding, message):
    with pytest.raises(ApiError, match=message):
        health("query", evidence={"Height": finding})


def test_binned_distribution_is_uniform_within_bins_and_keeps_atoms():
    distribution = BinnedDistribution("X", ["0", "(0, 2]", "(2, 6]"], [-1e-9, 1e-9, 2, 6], [0.5, 0.25, 0.25])
    assert distribution.mean == pytest.approx(0.25 * 1 + 0.25 * 4)
    assert distribution.variance == pytest.approx(0.25 * 4 / 3 + 0.25 * (16 + 16 / 12) - 1.25**2)
    assert distribution.cdf([-1, 0, 1, 4, 7]) == pytest.approx([0, 0.5, 0.625, 0.875, 1])
    assert distribution.pdf([-1, 0, 1, 4, 7]) == pytest.approx([0, math.inf, 0.125, 0.0625, 0])
    assert distribution.quantile([0.1, 0.625, 1]) == pytest.approx([0, 1, 6])


# Gaussian and logistic nodes


def test_gaussian_parameters_are_edited_by_row(health):
    page = health("table", variable="Pressure")
    assert (page["headings"], page["columns"]) == (["Treated"], ["intercept", "× Age", "× Weight", "std"])
    assert get_rows(health, "Pressure") == [[80, 0.5, 0.4, 8], [62, 0.5, 0.4, 8]]
    health.apply_edit("set_rows", variable="Pressure", rows={1: ["−2,5", None, "1/4", None]})
    node = health.network["Pressure"]
    assert (node.intercept.tolist(), node.coefficients["Weight"].tolist()) == ([80, -2.5], [0.4, 0.25])
    assert (node.coefficients["Age"], node.std) == (0.5, 8)
    rows = health("paste", variable="Height", text="160\t5\n-1e2\t0")["rows"]
    health.apply_edit("set_rows", variable="Height", rows=rows)
    assert get_rows(health, "Height") == [[160, 5], [-100, 0]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [([None, "-1"], "cannot be negative"), (["1,500", None], "thousands"), (["x", None], "not a number")],
)
def test_invalid_parameter_names_its_row(health, cells, message):
    with pytest.raises(ApiError, match=f"BadRows: The row for Sex = male.*{message}"):
        health.apply_edit("set_rows", variable="Height", rows={1: cells})


def test_state_edits_keep_the_odds_of_a_logistic_node(health):
    health.apply_edit("add_arc", parent="Sex", child="Stroke")
    health.apply_edit("add_state", variable="Stroke", state="fatal")
    assert health("table", variable="Stroke")["columns"][1:3] == ["yes: × Pressure", "fatal: intercept"]

    def query_stroke():
        return health.network.query("Stroke", {"Pressure": 160, "Sex": "male"}).to_dict()

    assert query_stroke() == pytest.approx(
        {"no": 1 / (1 + 1 / math.e), "yes": 1 / (1 + math.e), "fatal": 0}, abs=1e-8
    )
    health.apply_edit("set_rows", variable="Stroke", rows={1: [None, None, "-18", "0.1"]})
    odds = {"no": 1, "yes": math.exp(-1), "fatal": math.exp(-2)}
    health.apply_edit("order_states", variable="Stroke", states=["fatal", "no", "yes"])
    assert query_stroke() == pytest.approx(
        {state: value / sum(odds.values()) for state, value in odds.items()}
    )
    health.apply_edit("remove_state", variable="Stroke", state="no")
    health.apply_edit("rename_state", variable="Stroke", state="yes", name="mild")
    assert query_stroke()["mild"] == pytest.approx(1 / (1 + 1 / math.e))


def test_continuous_parent_makes_a_table_logistic_with_the_same_probabilities(health):
    health.apply_edit("add_arc", parent="Age", child="Treated")
    assert get_variable(health, "Treated")["kind"] == "logistic"
    assert health.network.query("Treated", {"Age": 80})["yes"] == pytest.approx(0.3)
    with pytest.raises(ApiError, match="continuous parents 'Age'"):
        health.apply_edit("set_kind", variable="Treated", kind="table")
    health.apply_edit("remove_arc", parent="Age", child="Treated")
    assert health("preview_kind", variable="Treated", kind="table")["change"] is None
    health.apply_edit("set_kind", variable="Treated", kind="table")
    assert health.network["Treated"].table == pytest.approx([0.7, 0.3])
    health.apply_edit("set_rows", variable="Treated", rows={0: [1, 0]})
    with pytest.raises(ApiError, match="must be logistic"):
        health.apply_edit("add_arc", parent="Age", child="Treated")
    assert "largest change" in health("preview_kind", variable="Treated", kind="logistic")["change"]


def test_table_with_three_states_converts_to_logistic_and_back(client):
    expected = client.network["Grade"].table
    for kind in ("logistic", "table"):
        assert client("preview_kind", variable="Grade", kind=kind)["change"] is None
        client.apply_edit("set_kind", variable="Grade", kind=kind)
    assert client.network["Grade"].table == pytest.approx(expected)


def test_gaussian_converts_to_an_equation_and_back(health, plant):
    health.apply_edit("add_arc", parent="Sex", child="Pressure")
    expected = get_rows(health, "Pressure")
    health.apply_edit("set_kind", variable="Pressure", kind="equation")
    assert health.network["Pressure"].expression.startswith('Switch(Treated, "no", Normal(80, 8) + 0.5 * Age')
    health.apply_edit("set_kind", variable="Pressure", kind="gaussian")
    assert get_rows(health, "Pressure") == expected
    with pytest.raises(ApiError, match="not linear"):
        plant.apply_edit("set_kind", variable="Loss", kind="gaussian")
    with pytest.raises(ApiError, match="cannot have the kind 'table'"):
        plant.apply_edit("set_kind", variable="Loss", kind="table")


# Equations


def test_parents_follow_the_expression_but_an_unused_arc_stays(plant):
    plant.apply_edit("add_arc", parent="Cooling", child="Loss")
    fields = {
        "variable": "Loss",
        "expression": "Rate * If(Power = 'ok', 1, 2)",
        "low": "0,5",
        "bins": "3; 4,5",
    }
    assert plant("check_equation", **fields)["parents"] == ["Rate", "Cooling", "Power"]
    assert plant.network["Loss"].expression == "Downtime * Rate"
    plant.apply_edit("set_equation", **fields)
    node = plant.network["Loss"]
    assert (node.parents, node.bins, node.bounds) == (("Rate", "Cooling", "Power"), (3, 4.5), (0.5, math.inf))
    plant.apply_edit("set_equation", variable="Loss", low="")
    assert get_variable(plant, "Loss")["definition"]["fields"] == [fields["expression"], "3; 4.5", "", ""]


@pytest.mark.parametrize(
    ("fields", "position", "message"),
    [
        ({"expression": "2 * Powr"}, 4, "no variable 'Powr'.*'Power'"),
        ({"expression": "1 + Loss"}, 4, "cycle"),
        ({"expression": "Rate = 2"}, 0, "only the right side"),
        ({"expression": "1 + Nromal(0, 1)"}, 4, "Unknown function"),
        ({"expression": "Power = 'off'"}, 8, "'off'"),
        ({"expression": "3 + Normal(0, -1)"}, 4, "Normal"),
        ({"bins": "2, 1"}, None, "rising order"),
        ({"bins": "1; x"}, None, "'x' is not a number"),
        ({"low": "2", "high": "1"}, None, "below the lower bound"),
    ],
)
def test_equation_error_gives_the_field_and_the_position(plant, fields, position, message):
    with pytest.raises(ApiError, match=f"422 BadEquation.*{message}") as raised:
        plant("check_equation", variable="Rate", **fields)
    assert (raised.value.error["field"], raised.value.error["position"]) == (list(fields)[-1], position)


def test_every_listed_function_is_known_to_the_parser(plant):
    functions = plant("functions")["functions"]
    assert {"name": "Normal", "parameters": "mean, std", "random": True} in functions
    for function in functions:
        with pytest.raises(ApiError) as raised:
            plant("check_equation", variable="Rate", expression=f"{function['name']}(missing)")
        assert "nknown function" not in str(raised.value)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ([[0.9, 0.1], [0.2, 0.8]], [0.1, 0.1, 0.8, 0.8]),
        (ss.NoisyOr({"Level": {">5": 0.8}}, present="on"), [0, 0, 0.8, 0.8]),
        (ss.KOutOfN(1, {"Level": ">5"}), [0, 0, 1, 1]),
    ],
)
def test_children_keep_their_rows_when_bins_are_split(table, expected):
    client = create_binned_client(table)
    client.apply_edit("set_equation", variable="Level", bins="2, 5, 8")
    assert client.network["Alarm"].table[:, 1] == pytest.approx(expected)
    with pytest.raises(ApiError, match="select the rows of 'Alarm'"):
        client.apply_edit("set_equation", variable="Level", bins="")


def test_edits_around_an_equation_rewrite_it(plant):
    plant.apply_edit("rename_state", variable="Plant", state="failed", name="down")
    plant.apply_edit("rename_variable", variable="Plant", name="The plant")
    assert plant.network["Downtime"].expression.startswith('If(`The plant` = "down"')
    with pytest.raises(ApiError, match="equation of 'Downtime' needs the state 'down'"):
        plant.apply_edit("remove_state", variable="The plant", state="down")
    plant.apply_edit("remove_variable", variable="Rate")
    assert plant.network["Loss"].parents == ("Downtime",)
    with pytest.raises(ApiError, match="no states"):
        plant.apply_edit("add_state", variable="Loss", state="high")


# k-out-of-n gates


def test_k_out_of_n_gate_is_edited_and_recovered_from_its_table(plant):
    plant.apply_edit("set_k_out_of_n", variable="Cooling", k=3, active_states={"Pump1": ["ok"]})
    assert plant("query")["marginals"]["Cooling"][1] == pytest.approx(0.8 * 0.2 * 0.2)
    expected = {"k": 3, "active_states": [["ok"], ["failed"], ["failed"]]}
    for kind in ("table", "k-out-of-n", "noisy-and", "k-out-of-n"):
        assert plant("preview_kind", variable="Cooling", kind=kind)["change"] is None
        plant.apply_edit("set_kind", variable="Cooling", kind=kind)
    assert get_variable(plant, "Cooling")["definition"] == expected
    with pytest.raises(ApiError, match="exceeds the number of parents"):
        plant.apply_edit("set_k_out_of_n", variable="Cooling", k=4)


@pytest.mark.parametrize("kind", ["gaussian", "equation", "logistic", "k-out-of-n"])
def test_each_kind_is_created_and_takes_a_parent(health, kind):
    states = [] if kind in ("gaussian", "equation") else ["no", "yes"]
    health.apply_edit("add_variable", name="New", states=states, kind=kind)
    health.apply_edit("add_arc", parent="Sex", child="New")
    assert get_variable(health, "New")["kind"] == kind
    assert "New" in health("query")["marginals" if states else "densities"]


# Discretization, files and the widget


def test_discretization_is_one_undo_step_and_keeps_numeric_findings(health):
    evidence, original = {"Weight": 90.0}, health.network
    positions = health("model")["positions"]
    model = health.send_change("discretize", evidence=evidence, max_bins=16)
    assert (model["positions"], model["undo"]) == (positions, "discretise")
    assert "estimated error" in model["notes"][0]
    assert get_variable(health, "Height")["plotted"]
    expected, density = (
        original.query("Height", evidence),
        health("query", evidence=evidence)["densities"]["Height"],
    )
    assert (density["mean"], density["std"]) == pytest.approx(
        (expected.mean, expected.std), abs=0.2 * expected.std
    )
    assert health("impacts", variable="Sex", state="male", evidence=evidence)["total"] == 1
    health.send_change("undo")
    assert health.network == original


def test_cases_edits_and_drafts_survive_a_restart_and_an_export():
    client = Client("pump_plant", recovery=RecoveryStore("pump_plant"))
    client.apply_edit("add_case", name="Slow", evidence={"Rate": 2.5, "Power": "ok"})
    draft = {"variable": "Loss", "digest": "equation", "rows": {"0": ["Rate +", None, None, None]}}
    client("set_draft", opening=client("status")["opening"], **draft)
    client.session.close()
    restarted = Client("pump_plant", recovery=RecoveryStore("pump_plant"))
    assert restarted("model")["drafts"] == [draft]
    exported = ss.load(io.StringIO(restarted("export", format="json")["text"]), "json")
    assert exported.cases == {"Slow": {"Rate": 2.5, "Power": "ok"}}
    assert exported["Loss"].expression == "Downtime * Rate"
    restarted.session.close()


def test_picture_takes_a_number_as_evidence(health):
    assert "Pressure" in health("export", format="svg", evidence={"Sex": "male", "Age": 60})["text"]


def test_widget_round_trips_numbers_and_ranges(built_bundle):
    evidence = {"Height": ss.Range(180, None), "Age": 40.5, "Sex": "male"}
    workbench = ss.Workbench(ss.example("blood_pressure"), evidence)
    workbench.do = {"Weight": 70}
    assert (workbench.evidence, workbench.do) == (evidence, {"Weight": 70})
    assert workbench.findings["evidence"]["Height"] == {"range": [180, None]}
