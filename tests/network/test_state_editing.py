"""Adding, removing, renaming and reordering a variable's states."""

import numpy as np
import pytest

import sepset as ss
from sepset.network import state_editing
from tests.inference.enumeration import make_random_network, with_random_gates


def compute_joint(net):
    return net.query(list(net.variables)).to_numpy()


@pytest.fixture(params=range(12))
def case(request):
    """A network of tables, noisy gates and a deterministic node, and one of its variables."""
    rng = np.random.default_rng(request.param)
    net = with_random_gates(rng, make_random_network(rng, max_variables=4), gate_fraction=0.5)
    node = net.nodes[rng.integers(len(net))]
    outcomes = [["a", "b"][index % 2] for index in range(len(node.states))]
    net = net.with_nodes(ss.Node("echo", ["a", "b"], ss.Deterministic([node.name], outcomes)))
    return net, "echo" if request.param < 2 else node.name


def test_added_state_has_zero_probability_and_is_reversible(case):
    net, name = case
    extended, axis = state_editing.with_state(net, name, "new"), net.variables.index(name)
    assert compute_joint(extended).take(-1, axis).sum() == 0
    assert np.delete(compute_joint(extended), -1, axis) == pytest.approx(compute_joint(net))
    restored = state_editing.without_state(extended, name, "new")
    for node in net.nodes:
        assert restored[node.name].table == pytest.approx(node.table)
    assert isinstance(restored["echo"].gate, ss.Deterministic)


def test_reordering_and_renaming_keep_the_distribution_and_the_gates(case):
    net, name = case
    old = net[name].states
    reordered = state_editing.with_state_order(net, name, old[::-1])
    assert np.flip(compute_joint(reordered), net.variables.index(name)) == pytest.approx(compute_joint(net))
    renamed = state_editing.with_renamed_state(net, name, old[0], "年")
    assert renamed[name].states == ("年", *old[1:])
    assert compute_joint(renamed) == pytest.approx(compute_joint(net))
    for edited in (reordered, renamed):
        assert [type(node.gate) for node in edited.nodes] == [type(node.gate) for node in net.nodes]
        assert edited.free_parameters == net.free_parameters


def test_removing_state_preserves_ratios():
    net = state_editing.without_state(ss.example("student"), "Grade", "B")
    assert net["Grade"].table[0, 0] == pytest.approx([0.5, 0.5])
    assert net["Letter"].table.tolist() == [[0.1, 0.9], [0.99, 0.01]]
    certain = ss.Network([ss.Node("A", ["x", "y", "z"], [1, 0, 0])])
    assert state_editing.without_state(certain, "A", "x")["A"].table.tolist() == [0.5, 0.5]


def test_edits_update_cases_and_annotations():
    node = ss.Node(
        "A", ["x", "y"], [0.4, 0.6], faults=["x"], state_titles={"x": "Ex"}, counts=[4, 6], inferred=[1, 2]
    )
    net = ss.Network([node], cases={"one": {"A": "x"}})
    renamed = state_editing.with_renamed_state(net, "A", "x", "w")
    assert (renamed["A"].faults, dict(renamed["A"].state_titles)) == (("w",), {"w": "Ex"})
    assert (dict(renamed.cases["one"]), renamed["A"].counts.tolist()) == ({"A": "w"}, [4, 6])
    assert state_editing.with_state_order(net, "A", ["y", "x"])["A"].inferred.tolist() == [2, 1]
    assert not state_editing.without_state(net, "A", "x").cases["one"]


def test_edits_do_not_expand_wide_gate():
    causes = [ss.Node(f"c{i}", ["no", "yes"], [0.9, 0.1]) for i in range(100)]
    effect = ss.Node("e", ["no", "yes"], ss.NoisyOr({cause.name: {"yes": 0.5} for cause in causes}))
    net = state_editing.with_state(
        state_editing.with_state(ss.Network([*causes, effect]), "c0", "maybe"), "e", "severe"
    )
    assert net["e"].gate.strengths["c0"] == {"yes": (0.5, 0.5, 0)}


def test_errors_name_invalid_state():
    net = ss.example("student")
    with pytest.raises(ss.ModelError, match="'A' more than once"):
        state_editing.with_renamed_state(net, "Grade", "B", "A")
    with pytest.raises(ss.ModelError, match="no state 'D'"):
        state_editing.without_state(net, "Grade", "D")
    with pytest.raises(ss.ModelError, match="each state of 'Grade' once"):
        state_editing.with_state_order(net, "Grade", ["A", "B"])


@pytest.mark.parametrize(
    "expression", ["If(Rain = 'yes', 5, 1)", "3 * Rain", "Choose(Index(Rain), 4, 7)", "10 * (Rain = Guess)"]
)
@pytest.mark.parametrize(
    "edit",
    [
        lambda model: state_editing.with_renamed_state(model, "Rain", "yes", "wet"),
        lambda model: state_editing.with_state_order(model, "Rain", ["no", "yes"]),
        lambda model: state_editing.with_state(model, "Rain", "hail"),
        lambda model: state_editing.with_renamed_state(model, "Guess", "no", "dry"),
        lambda model: state_editing.with_state_order(model, "Guess", ["yes", "no"]),
    ],
)
def test_state_edits_preserve_the_expected_utility(expression, edit):
    diagram = ss.InfluenceDiagram(
        [
            ss.Node("Rain", ["yes", "no"], [0.3, 0.7]),
            ss.DecisionNode("Guess", ["no", "yes"], ["Rain"], forbidden={"yes": ["yes"]}),
            ss.UtilityNode("Table", [[1, 20], [3, -4]], ["Rain", "Guess"]),
            ss.EquationUtilityNode("Formula", expression),
        ]
    )
    expected = diagram.optimize_strategy().expected_utility
    assert edit(diagram).optimize_strategy().expected_utility == pytest.approx(expected)


def test_new_option_is_allowed_and_copies_the_last_utilities():
    diagram = ss.load_example_diagram("umbrella")
    diagram = diagram.with_nodes(diagram["Umbrella"].replace(forbidden={"sunny": ["take"]}))
    edited = state_editing.with_state(diagram, "Umbrella", "hat")
    assert edited["Umbrella"].forbidden.tolist() == [[False, True, False], [False] * 3]
    assert edited["Comfort"].table.tolist() == [[100, 60, 60], [0, 70, 70]]
    assert state_editing.without_state(edited, "Umbrella", "hat") == diagram
    with pytest.raises(ss.ModelError, match="excludes every option"):
        state_editing.without_state(diagram, "Umbrella", "leave")


def test_gaussian_child_follows_reordered_states():
    height = ss.GaussianNode("Height", intercept=[165, 178], std=7, parents=["Sex"])
    net = ss.Network([ss.Node("Sex", ["f", "m"], [0.5, 0.5]), height])
    assert state_editing.with_state_order(net, "Sex", ["m", "f"])["Height"].intercept.tolist() == [178, 165]


def test_equation_follows_a_renamed_state_that_is_compared_with_another_variable():
    first, second = ss.Node("A", ["x", "y"], [0.2, 0.8]), ss.Node("B", ["y", "x"], [0.6, 0.4])
    diagram = ss.InfluenceDiagram([first, second, ss.EquationUtilityNode("Match", "A = B")])
    for variable in "AB":
        edited = state_editing.with_renamed_state(diagram, variable, "x", "z")
        assert edited.optimize_strategy().expected_utility == pytest.approx(0.2 * 0.4 + 0.8 * 0.6)
