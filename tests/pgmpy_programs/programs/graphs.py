import sys
from unittest.mock import Mock, patch

import networkx as nx
from pgmpy.base.DAG import DAG
from pgmpy.independencies import IndependenceAssertion, Independencies
from pgmpy.models import DiscreteBayesianNetwork, NaiveBayes

from .prelude import make_cpd, make_student, sample_cases


def exercise_structure():
    model = make_student()
    yield str(model), str(model.nodes()), str(model.edges), repr(model.nodes), repr(model.edges())
    yield model.get_parents("G"), model.get_children("I"), model.get_roots(), model.get_leaves()
    yield set(model.get_markov_blanket("I")), model.get_ancestors(["L"]), model.get_immoralities()
    yield dict(model.in_degree()), model.out_degree("I"), model.degree["G"], list(model.in_edges("G"))
    yield "G" in model, ("I", "G") in model.edges(), ("G", "I") in model.edges, len(model.edges())
    yield {frozenset(edge) for edge in model.moralize().edges()}, set(model.get_ancestral_graph(["G"]).edges)
    yield set(model.to_pdag().edges()), model.to_pdag().directed_edges, model.states, model.get_cardinality()
    yield model.is_iequivalent(model.to_pdag().to_dag()), model == model.copy(), model.nodes() - {"G"}
    yield model.do(["G"]).get_cpds("G"), list(model.do("G").edges), model.get_cpds("G")
    model.remove_node("D")
    yield model.check_model(), model.get_cpds(), list(model.edges())


def exercise_networkx_functions():
    model = make_student()
    yield list(nx.topological_sort(model)), nx.descendants(model, "I"), list(nx.DiGraph(model).edges)
    yield nx.is_directed_acyclic_graph(model), nx.shortest_path(model, "I", "L"), nx.has_path(model, "D", "S")
    yield list(DAG(nx.DiGraph([(1, 2), (3, 2)])).edges), list(DiscreteBayesianNetwork(model.edges()).nodes)
    yield sorted(nx.spring_layout(model, seed=0, weight=None)), nx.to_numpy_array(model, weight=None)


def exercise_independence():
    model = make_student()
    yield model.active_trail_nodes("D"), model.active_trail_nodes(["D", "L"], observed="L")
    yield [model.is_dconnected("D", "S", observed=given) for given in (None, "G", ["L"], ["G", "I"])]
    yield str(model.local_independencies(["S", "G", "D"])), model.minimal_dseparator("L", "D")
    collider = DAG([("a", "c"), ("b", "c"), ("c", "d")])
    yield set(map(str, collider.get_independencies().get_assertions()))
    yield IndependenceAssertion("b", "a") in collider.get_independencies()
    yield collider.local_independencies("d") == Independencies(["d", ["a", "b"], "c"])
    hidden = DAG([("u", "x"), ("u", "y"), ("y", "z")], latents={"u"})
    yield (
        hidden.active_trail_nodes("x"),
        hidden.minimal_dseparator("x", "y"),
        str(hidden.get_independencies()),
    )


def exercise_naive_bayes():
    model, data = NaiveBayes(), sample_cases(200)
    model.fit(data, "G")
    yield list(model.edges()), model.get_cpds(), model.features, model.active_trail_nodes("S", ["G"])
    yield str(model.local_independencies("S"))
    yield lambda: model.add_edge("S", "L")


def exercise_invalid_input():
    yield lambda: DiscreteBayesianNetwork([("A", "B")]).add_edges_from([("B", "C"), ("C", "A")])
    yield lambda: make_student().add_edge("L", "I")
    yield lambda: make_student().add_edge("L", "L")
    yield lambda: make_student().get_cpds("Z")
    yield lambda: DiscreteBayesianNetwork([("A", "B")]).add_cpds(make_cpd("D", [[0.5], [0.5]]))
    yield DiscreteBayesianNetwork([("A", "B")]).check_model
    for wrong in (
        make_cpd("D", [[0.5], [0.4]]),
        make_cpd("S", [[0.5], [0.5]]),
        make_cpd("D", [[0.33], [0.65]]),
    ):
        model = make_student()
        model.add_cpds(wrong)
        yield model.check_model


def exercise_attributes():
    model = make_student()
    model.add_nodes_from([("Q", {"colour": "red"}), ("R", "S")])
    model.add_edge("Q", "L", w=3)
    yield list(model.nodes.data()), list(model.edges.data("weight")), model.get_edge_data("Q", "L")
    yield list(model.in_edges), list(model.in_edges("L", data="weight")), len(model.in_edges())
    yield model.number_of_edges("I", "G"), model.has_predecessor("G", "I"), model.has_successor("G", "I")
    yield model.observed, model.active_trail_nodes("D", observed="D")
    yield lambda: model.remove_nodes_from(["Z"])
    yield lambda: model.remove_cpds(make_cpd("D", [[0.1], [0.9]]))


def exercise_drawing():
    dag = DAG([("a b", 1), (1, "<c>")], latents={1})
    dag.add_node("isolated")
    graph = dag.to_graphviz()
    yield graph.is_directed(), sorted(map(str, graph.nodes())), [(str(u), str(v)) for u, v in graph.edges()]
    with patch.dict(sys.modules, daft=Mock()):
        for options in (
            {},
            {
                "latex": False,
                "node_pos": dict.fromkeys(dag, (1, 2)),
                "edge_params": {("a b", 1): {"label": "x"}},
            },
        ):
            sys.modules["daft"].reset_mock()
            figure = dag.to_daft(node_params={"a b": {"shape": "rectangle"}}, **options)
            yield [(name, arguments, keywords) for name, arguments, keywords in figure.mock_calls]
