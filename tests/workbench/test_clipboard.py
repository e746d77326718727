import json

import pytest

import sepset as ss
from sepset.workbench import clipboard
from tests.workbench.client import ApiError, Client

BINARY = ["no", "yes"]


def copy_into(source, target, *variables, **options):
    text = source("copy_variables", variables=variables)["text"]
    return target.send_change("paste_variables", text=text, **options)


def create_hybrid_network():
    return ss.Network(
        [
            ss.Node("Wet", BINARY, [0.75, 0.25]),
            ss.Node("Slip", BINARY, ss.NoisyOr({"Wet": {"yes": 0.5}})),
            ss.GaussianNode("Speed", [50, 30], std=5, parents=["Wet"]),
            ss.EquationNode("Stopping distance", "Speed^2 / 10 + Normal(0, 1)"),
            ss.EquationNode("Margin", "300 - `Stopping distance`"),
            ss.LogisticNode("Crash", BINARY, intercept=-5, coefficients={"Speed": 0.1}),
        ]
    )


def create_dynamic_network():
    rain = ss.Node("Rain", BINARY, [[0.7, 0.3], [0.2, 0.8]], ["Rain[t-1]"])
    umbrella = ss.Node("Umbrella", BINARY, [[0.8, 0.2], [0.1, 0.9]], ["Rain"])
    return ss.DynamicNetwork([rain, umbrella], initial=[ss.Node("Rain", BINARY, [0.4, 0.6])])


def test_duplicate_keeps_inner_and_incoming_arcs_in_one_undo_step(client):
    original = client.network
    model = copy_into(client, client, "Letter", "Grade")
    assert (model["pasted"], model["undo"]) == (["Grade_2", "Letter_2"], "paste")
    assert model["notes"] == [
        "The arcs from 'Difficulty of the course', 'Intelligence of the student' were kept."
    ]
    assert client.network["Letter_2"].parents == ("Grade_2",)
    assert client.network["Grade_2"].replace(name="Grade")._has_same_distribution(original["Grade"])
    client.send_change("undo")
    assert client.network == original


def test_copies_keep_their_layout_and_overlap_no_card(client):
    model = copy_into(client, client, "Grade", "Letter", position=client("model")["positions"]["SAT"])
    points = {name: complex(*point) for name, point in model["positions"].items()}
    assert points["Letter_2"] - points["Grade_2"] == pytest.approx(points["Letter"] - points["Grade"])
    for offset in (points[new] - points[old] for new in model["pasted"] for old in points if old != new):
        assert abs(offset.real) >= 200 or abs(offset.imag) >= 86


def test_names_and_titles_are_numbered():
    names = ["Pump_1", "Pump_2", "CO2"]
    client = Client(ss.Network([ss.Node(name, BINARY, [0.5, 0.5], title=name[:4]) for name in names]))
    assert copy_into(client, client, *names)["pasted"] == ["Pump_3", "Pump_4", "CO2_2"]
    assert copy_into(client, client, "CO2_2")["pasted"] == ["CO2_3"]
    titles = [node.title for node in client.network.nodes[3:]]
    assert titles == ["Pump (2)", "Pump (3)", "CO2 (2)", "CO2 (3)"]


@pytest.mark.parametrize("nodes", [[], [ss.Node("Intelligence", ["a", "b"], [0.5, 0.5])]])
def test_missing_parent_is_averaged_out(client, nodes):
    target = Client(ss.Network(nodes))
    assert "'Intelligence' were deleted" in copy_into(client, target, "SAT")["notes"][0]
    assert target.network["SAT"].table == pytest.approx([0.725, 0.275])


def test_averaging_preserves_marginals_of_copies(client):
    target = Client(ss.Network([]))
    copy_into(client, target, "Grade", "SAT", "Letter")
    for name in target.network:
        assert target.network.query(name).to_numpy() == pytest.approx(client.network.query(name).to_numpy())


def test_rows_follow_reordered_states_of_retained_parent(client):
    target = Client(ss.Network([ss.Node("Intelligence", ["high", "low"], [0.5, 0.5])]))
    copy_into(client, target, "SAT")
    assert target.network["SAT"].table.tolist() == [[0.2, 0.8], [0.95, 0.05]]


def test_equations_and_gates_follow_renamed_copies():
    client = Client(create_hybrid_network())
    copy_into(client, client, *client.network)
    network = client.network
    assert network["Margin_2"].expression == "300 - `Stopping distance_2`"
    assert network["Stopping distance_2"].parents == network["Crash_2"].parents == ("Speed_2",)
    assert list(network["Slip_2"].gate.strengths) == ["Wet_2"]


@pytest.mark.parametrize("source", [create_hybrid_network, lambda: ss.load_example_diagram("oil_wildcatter")])
def test_each_kind_of_node_is_pasted_alone_or_beside_its_parents(source):
    original = source()
    for name in original:
        client, empty = Client(original), Client(ss.Network([]))
        copy_into(client, empty, name)
        assert (empty.network[name].states, empty.network[name].parents) == (original[name].states, ())
        (copy,) = copy_into(client, client, name)["pasted"]
        assert client.network[copy].replace(name=name)._has_same_distribution(original[name])


def test_dynamic_copy_has_its_own_temporal_arc_and_initial_table():
    client, static = Client(create_dynamic_network()), Client()
    copy_into(client, client, "Rain", "Umbrella")
    copy_into(static, client, "Difficulty")
    network = client.session.document.version.snapshot.dynamic
    assert (network["Rain_2"].parents, network["Umbrella_2"].parents) == (("Rain_2[t-1]",), ("Rain_2",))
    assert (network.initial[1].name, network.initial[1].table.tolist()) == ("Rain_2", [0.4, 0.6])
    assert "Difficulty" in network
    assert copy_into(client, static, "Umbrella")["pasted"] == ["Umbrella"]
    with pytest.raises(ApiError, match="need a dynamic network"):
        copy_into(client, static, "Rain")
    with pytest.raises(ApiError, match="table or a gate for each of 'Speed'"):
        copy_into(Client(create_hybrid_network()), client, "Speed")


def test_invalid_text_changes_nothing(client):
    text = client("copy_variables", variables=["SAT"])["text"]
    changes = [{"variables": []}, {"variables": ["X"]}, {"model": {}}, {"format": "other"}]
    for invalid in [
        "",
        "0.5\t0.5",
        "[" * 10**5,
        text[:-9],
        *(json.dumps(json.loads(text) | c) for c in changes),
    ]:
        with pytest.raises(ApiError, match="422"):
            client.send_change("paste_variables", text=invalid)
    with pytest.raises(ApiError, match="409"):
        client("paste_variables", revision=0, text=text)
    assert client("model")["undo"] is None


def test_rejects_copy_that_is_too_large_to_paste(client, monkeypatch):
    monkeypatch.setattr(clipboard, "_MAX_TEXT_BYTES", 100)
    with pytest.raises(ApiError, match="Select fewer variables"):
        client("copy_variables", variables=["Grade"])
