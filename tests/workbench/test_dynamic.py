"""Dynamic networks through the API. The reference is exact inference on the unrolled network."""

from contextlib import contextmanager

import numpy as np
import pytest

import sepset as ss
from sepset.workbench.storage import ModelFile
from sepset.workbench.temporal.template import map_definitions
from tests.workbench.client import ApiError, Client, start_client

STEP_COUNT = 5
EVIDENCE = {"Y[1]": "b", "Y[3]": "a", "X[2]": {"likelihood": [1, 3]}, "Kind": "b", "Outcome": "a"}


def build_network(*, has_override=True):
    """Return a network with two lags, an anchor, a gate, and static, terminal and overridden variables."""
    generator = np.random.default_rng(0)

    def make_node(name, *parents):
        return ss.Node(name, ["a", "b"], generator.dirichlet([2, 2], [2] * len(parents)), parents)

    gate = ss.NoisyOr({"X": {"b": 0.6}, "Y[t-1]": {"b": 0.3}}, leak=0.1, present="b")
    return ss.DynamicNetwork(
        [
            make_node("Anchor"),
            make_node("Kind"),
            make_node("X", "Kind", "X[t-1]", "X[t-2]"),
            ss.Node("Y", ["a", "b"], gate),
            make_node("Outcome", "Y"),
        ],
        [make_node("X", "Anchor"), make_node("X", "X[t-1]"), make_node("Y", "X")],
        static=["Anchor", "Kind"],
        terminal="Outcome",
        overrides={3: [make_node("X", "Y[t-1]")]} if has_override else None,
    )


@pytest.fixture
def client():
    return Client(build_network())


def get_network(client):
    """Return the open model without its positions."""
    return remove_positions(client.session.document.version.snapshot.to_model())


def remove_positions(network):
    return map_definitions(network, lambda entry: entry.node.replace(position=None))


def get_beliefs(client, **arguments):
    return client("beliefs", steps=STEP_COUNT, **arguments)["marginals"]


def assert_close(actual, expected):
    for name, probabilities in expected.items():
        assert actual[name] == pytest.approx(probabilities), name


def test_smoothing_equals_inference_on_the_unrolled_network(client):
    do = {"Y[2]": "a", "Anchor": "b"}
    response = client("beliefs", steps=STEP_COUNT, evidence=EVIDENCE, do=do, smooth=True)
    unrolled = build_network().unroll(STEP_COUNT).do(do)
    evidence = EVIDENCE | {"X[2]": ss.Likelihood([1, 3])}
    for name in unrolled:
        actual = response["marginals"][name if "[" in name else f"{name}[{STEP_COUNT - 1}]"]
        assert actual == pytest.approx(list(unrolled.query(name, evidence).to_dict().values())), name
    assert response["log_probability"] == pytest.approx(unrolled.log_probability(evidence))


def test_filtering_ignores_later_findings(client):
    marginals = get_beliefs(client, evidence={"Y[1]": "b", "Y[3]": "a"})
    unrolled = build_network().unroll(STEP_COUNT)
    for name, key, evidence in [
        ("X[0]", "X[0]", {}),
        ("X[2]", "X[2]", {"Y[1]": "b"}),
        ("Kind", "Kind[2]", {"Y[1]": "b"}),
        ("X[4]", "X[4]", {"Y[1]": "b", "Y[3]": "a"}),
    ]:
        assert marginals[key] == pytest.approx(list(unrolled.query(name, evidence).to_dict().values()))


def test_example_gives_the_figures_of_russell_and_norvig():
    client = Client(ss.load_example_dynamic("umbrella_world"))
    evidence = {"Umbrella[0]": "yes", "Umbrella[1]": "yes"}
    assert get_beliefs(client, evidence=evidence)["Rain[0]"][1] == pytest.approx(0.818, abs=5e-4)
    assert get_beliefs(client, evidence=evidence, smooth=True)["Rain[0]"][1] == pytest.approx(0.883, abs=5e-4)


def test_impossible_evidence_names_the_steps_of_the_conflict():
    client = Client(ss.MarkovChain(["good", "broken"], [[0.9, 0.1], [0, 1]]))
    with pytest.raises(ApiError, match="impossible") as caught:
        get_beliefs(client, evidence={"State[1]": "broken", "State[2]": "good"})
    assert sorted(caught.value.error["findings"]) == ["State[1]", "State[2]"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"evidence": {"X": "a"}}, "needs a step"),
        ({"evidence": {"X[5]": "a"}}, "after the last step"),
        ({"evidence": {"Kind[1]": "a"}}, "has no step"),
        ({"do": {"Z[1]": "a"}}, "no variable 'Z'"),
        ({"evidence": {"X[1]": "c"}}, "'c'"),
        ({"steps": 1001}, "<= 1000"),
    ],
)
def test_beliefs_rejects_invalid_arguments(client, arguments, message):
    with pytest.raises(ApiError, match=message):
        client("beliefs", **{"steps": STEP_COUNT} | arguments)


def test_model_has_one_card_for_each_variable_and_the_lags_of_its_arcs(client):
    model = client("model")
    assert (
        [variable["name"] for variable in model["variables"]] == [*model["positions"]] == [*build_network()]
    )
    arcs = {(arc["parent"], arc["child"]): arc["lags"] for arc in model["temporal"]["arcs"]}
    assert arcs == {("X", "X"): [1, 2], ("Y", "Y"): [1], ("Anchor", "X"): [0], ("Y", "X"): [1]}


def test_inapplicable_methods_and_edits_are_refused_and_change_nothing(client):
    for method in ["query", "mpe", "check", "strengths"]:
        with pytest.raises(ApiError, match="Unroll"):
            client(method)
    with pytest.raises(ApiError, match="Unroll"):
        client.apply_edit("add_case", name="case", evidence={})
    with pytest.raises(ApiError, match="only discrete"):
        client.apply_edit("add_variable", name="Z", states=[], kind="gaussian")
    with pytest.raises(ApiError, match="only discrete"):
        client.apply_edit("set_kind", variable="Outcome", kind="logistic")
    with pytest.raises(ApiError, match="would also mean 'X' at step 2"):
        client.apply_edit("rename_variable", variable="Y", name="X[2]")
    with pytest.raises(ApiError, match="no table"):
        client.apply_edit("set_rows", variable="X[t-1]", rows={0: [0, 1]})
    assert get_network(client) == build_network()


def test_each_table_is_edited_under_its_alias(client):
    aliases = [table["alias"] for table in client("model")["temporal"]["tables"] if table["variable"] == "X"]
    for index, alias in enumerate(aliases):
        client.apply_edit("set_rows", variable=alias, rows={0: [index / 4, 1 - index / 4]})
    unrolled = get_network(client).unroll(STEP_COUNT)
    assert [unrolled[f"X[{step}]"].table.flat[0] for step in range(STEP_COUNT)] == [0.25, 0.5, 0, 0.75, 0]


@pytest.mark.parametrize("variable", ["X", "Y", "Kind", "Outcome"])
def test_renaming_and_reordering_keep_the_distribution(client, variable):
    expected = get_beliefs(client)
    client.apply_edit("rename_variable", variable=variable, name="New")
    client.apply_edit("rename_state", variable="New", state="a", name="first")
    client.apply_edit("order_states", variable="New", states=["b", "first"])
    client.apply_edit("add_state", variable="New", state="unused")
    for step in range(STEP_COUNT):
        expected[f"New[{step}]"] = [*expected.pop(f"{variable}[{step}]")[::-1], 0]
    assert_close(get_beliefs(client), expected)


@pytest.mark.parametrize(
    ("parent", "child"),
    [("Anchor", "Y"), ("Y[t-2]", "X"), ("Y[t-3]", "X"), ("X[t-2]", "Y"), ("X[t-1]", "Z"), ("Z[t-2]", "Z")],
)
def test_adding_an_arc_keeps_the_distribution_and_removing_it_does_too(client, parent, child):
    client.apply_edit("add_variable", name="Z", states=["a", "b"])
    expected = get_beliefs(client, evidence=EVIDENCE, smooth=True)
    client.apply_edit("add_arc", parent=parent, child=child)
    assert parent in get_network(client)[child].parents
    assert_close(get_beliefs(client, evidence=EVIDENCE, smooth=True), expected)
    client.apply_edit("remove_arc", parent=parent, child=child)
    assert parent not in get_network(client)[child].parents
    assert_close(get_beliefs(client, evidence=EVIDENCE, smooth=True), expected)


@pytest.mark.parametrize(
    "edit",
    [
        {"op": "remove_variable", "variable": "Rain"},
        {"op": "remove_arc", "parent": "Rain", "child": "Umbrella"},
    ],
)
def test_deletion_averages_over_the_stationary_distribution(edit):
    rain = ss.Node("Rain", ["no", "yes"], [[0.8, 0.2], [0.6, 0.4]], ["Rain[t-1]"])
    umbrella = ss.Node("Umbrella", ["no", "yes"], [[0.9, 0.1], [0.1, 0.9]], ["Rain"])
    client = Client(ss.DynamicNetwork([rain, umbrella], initial=[ss.Node("Rain", ["no", "yes"], [0, 1])]))
    client.apply_edit(**edit)
    assert get_network(client)["Umbrella"].table == pytest.approx([0.7, 0.3])


def test_removing_the_longest_lag_replaces_the_initial_table_of_the_same_order(client):
    client.apply_edit("remove_arc", parent="X[t-2]", child="X", given="b")
    network = get_network(client)
    assert network["X"].table == pytest.approx(build_network()["X"].table[:, :, 1])
    assert [node.parents for node in network.initial if node.name == "X"] == [("Anchor",)]


@pytest.mark.parametrize("variable", ["Anchor", "Kind", "X", "Y", "Outcome"])
def test_any_variable_can_be_removed(client, variable):
    model = client.apply_edit("remove_variable", variable=variable)
    assert [*model["positions"]] == [name for name in build_network() if name != variable]
    assert len(get_beliefs(client)) == 4 * STEP_COUNT


def test_unrolling_can_be_undone_and_never_overwrites_the_file(tmp_path):
    ss.save(build_network(), path := tmp_path / "model.json")
    client = Client(build_network(), file=ModelFile(str(path)))
    expected = get_beliefs(client, evidence=EVIDENCE, smooth=True)
    model = client.apply_edit("unroll", steps=STEP_COUNT)
    assert "temporal" not in model
    assert len(set(map(tuple, model["positions"].values()))) == len(model["variables"]) == 13
    assert client("query", evidence=EVIDENCE)["marginals"]["X[1]"] == pytest.approx(expected["X[1]"])
    assert client.send_change("save")["download"]
    assert ss.load_dynamic(path) == build_network()
    assert client.send_change("undo")["file"] == str(path)
    assert get_network(client) == build_network()


def test_unrolled_network_does_not_inherit_the_file_of_save_as(tmp_path):
    client = Client(build_network(), file=ModelFile(str(tmp_path / "model.json")))
    client.send_change("save", name="copy.json")
    client.apply_edit("unroll", steps=STEP_COUNT)
    assert client.send_change("save")["download"]
    assert remove_positions(ss.load_dynamic(tmp_path / "copy.json")) == build_network()


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        *[(method, {}) for method in ("query", "mpe", "faults", "tests", "strengths", "check", "options")],
        *[(method, {}) for method in ("bootstrap", "impute")],
        *[(method, {"revision": 1}) for method in ("discretize", "detach")],
        *[(method, {"variable": "X"}) for method in ("influences", "check_equation")],
        *[(method, {"target": "X"}) for method in ("evaluate", "predict")],
        *[(method, {"variable": "X", "state": "a"}) for method in ("impacts", "tornado", "suggest")],
        ("compare", {"targets": ["X"], "scenarios": [{}]}),
        ("attach", {"revision": 1, "upload": ""}),
    ],
)
def test_static_methods_never_compute_with_the_template(client, method, arguments):
    with pytest.raises(ApiError, match="NeedsUnrolling"):
        client(method, **arguments)


def test_queued_query_rejects_a_dynamic_network_that_was_opened_meanwhile():
    client = Client()

    @contextmanager
    def open_while_queued():
        client.send_change("example", name="umbrella_world")
        yield

    client.session.computation_semaphore = open_while_queued()
    with pytest.raises(ApiError, match="NeedsUnrolling"):
        client("mpe")


def test_unrolling_refuses_more_variables_than_the_canvas_holds():
    client = Client(ss.DynamicNetwork([ss.Node(f"V{index}", ["a"], [1]) for index in range(6)]))
    with pytest.raises(ApiError, match="6,000 variables"):
        client.apply_edit("unroll", steps=1000)


def test_edits_survive_a_restart_and_are_saved_whole(tmp_path):
    ss.save(build_network(), path := tmp_path / "model.json")

    first = start_client(path, ss.load_dynamic)
    first.apply_edit("set_rows", variable="X[t=0]", rows={0: [0.5, 0.5]})
    model = first.apply_edit("move", positions={"X": [700, 300]})
    first("set_draft", opening=model["opening"], variable="Y[t=0]", digest="digest", rows={0: ["9", None]})
    first.session.close()
    second = start_client(path, ss.load_dynamic)
    assert [draft["variable"] for draft in second("model")["drafts"]] == ["Y[t=0]"]
    second.send_change("save")
    saved = ss.load_dynamic(path)
    assert remove_positions(saved) == get_network(first) != build_network()
    assert saved["X"].position == (700, 300)
    second.session.close()


@pytest.mark.parametrize("format", ["json", "xdsl"])
def test_export_opens_again_with_the_same_beliefs(format):
    client = Client(build_network(has_override=False))
    expected = get_beliefs(client, evidence=EVIDENCE, smooth=True)
    download = client("export", format=format)
    upload = client("upload", download["text"].encode(), name=download["name"])
    client.send_change("open", upload=upload["upload"])
    assert_close(get_beliefs(client, evidence=EVIDENCE, smooth=True), expected)


def test_every_offered_format_is_exported(client):
    model = client.send_change("example", name="machine_wear")
    for format in set(model["formats"]) - {"png", "pdf"}:  # these two are conversions of the SVG
        assert "Wear" in client("export", format=format, evidence={"Wear[7]": "worn"})["text"]


def test_opens_a_genie_file(client, shared):
    path = shared / "models" / "xdsl" / "smile_tutorial6.xdsl"
    client.send_change("open", upload=client("upload", path.read_bytes(), name=path.name)["upload"])
    expected = ss.load_dynamic(path).unroll(STEP_COUNT).query("Rain[4]")
    assert get_beliefs(client)["Rain[4]"] == pytest.approx(list(expected.to_dict().values()))


def test_widget_takes_and_returns_a_list_of_steps(built_bundle):
    widget = ss.Workbench(build_network(), [{"Kind": "b"}, None, {"Y": {"a"}, "X": "b"}])
    assert widget.evidence == [{"Kind": "b"}, {}, {"Y": ss.Likelihood([1, 0]), "X": "b"}]
    assert len(widget.network.smooth(widget.evidence)) == 3
    widget.do = {"X[2]": "a"}
    assert widget.evidence[2] == {"Y": ss.Likelihood([1, 0])}
    with pytest.raises(ss.EvidenceError, match="no variable 'Z'"):
        widget.evidence = [{"Z": "a"}]
