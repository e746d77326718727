import io
import pickle
import random
from itertools import pairwise

import networkx as nx
import pandas as pd
import polars as pl
import pygraphviz
import pytest

import sepset as ss
from tests.graph.graphs import make_random_dag

COLLIDER = ss.Dag([("A", "C"), ("B", "C")], ["A", "B", "C", "D"])
ODD_NAMES = [
    "blood pressure",
    "年龄",
    'a"b',
    "back\\",
    "(5, 10]",
    "node",
    "dag",
    "a->b",
    "x:y",
    "#1",
    "two\nlines",
]


@pytest.mark.parametrize(
    "text",
    [
        "[A][B][C|A:B][D]",
        "\ufeff [C | A : B]\r\n[A] [B] [D]\n",
        '[1] "[A][B][C|A:B][D]"\n',
        "A -> C <- B; D",
        "A -> C\nB -> C\nD",
        "digraph { D; { edge [dir=back] C -> A } B -> C }",
        "digraph { edge [dir=none]; D; A -> C [dir=forward]; C -> B [dir=both, arrowhead=none] }",
        "dag { {A B} -> C D }",
        'dag {\nbb="0,0,1,1"\nA [exposure,pos="-1.2,0.5"]\nB\nD [outcome]\nA -> C [pos="1,2"]\nC <- B\n}',
        'strict DiGraph "a b" { rankdir=LR; node [shape=box]; "A":e -> C:w:n // one\n/* two */ B->C; D }',
        'digraph { subgraph cluster_0 { label="x"; A; B } D [label=<<b>it\'s D</b>>]'
        " A -> C; C -> B [dir=back, weight=-1.5] }",
    ],
)
def test_reads_each_notation(text):
    assert ss.Dag.from_text(text) == COLLIDER


@pytest.mark.parametrize("notation", ["bnlearn", "dagitty", "dot"])
def test_round_trip_preserves_random_graphs(notation):
    for seed in range(10):
        dag = make_random_dag(random.Random(seed), 8, 0.3)
        assert ss.Dag.from_text(dag.to_text(notation)) == dag


@pytest.mark.parametrize("notation", ["dagitty", "dot"])
def test_round_trip_preserves_names_and_hidden_variables(notation):
    dag = ss.Dag(pairwise(ODD_NAMES), hidden="node")
    actual = ss.Dag.from_text(dag.to_text(notation))
    assert (actual.variables, actual.arcs, actual.hidden) == (dag.variables, dag.arcs, ("node",))
    with pytest.raises(ss.FormatError, match="'x:y'"):
        dag.to_text("bnlearn")


def test_exchanges_dot_with_graphviz():
    student = ss.example("student")
    graph = pygraphviz.AGraph(string=student.dag.to_text("dot"))
    assert set(graph.edges()) == set(student.dag.arcs)
    assert ss.Dag.from_text(graph.string()) == student.dag
    assert ss.Dag.from_text(ss.draw(student, posteriors=True).to_dot()) == student.dag


def test_variable_with_a_false_latent_attribute_is_observed():
    assert ss.Dag.from_text("digraph { U [latent=false]; V [latent=true] }").hidden == ("V",)


def test_hidden_variables_reach_the_causal_calls():
    dag = ss.Dag.from_text("dag { Z [latent] Z -> {X Y} X -> Y; W <-> X }")
    assert dag.hidden == pickle.loads(pickle.dumps(dag)).hidden == ("Z", "U(W,X)")
    assert dag.without_variables("Z").hidden == ("U(W,X)",)
    assert not ss.causal.adjustment_sets(dag, "Y", "X")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[A][B|A", "Line 1, column 4"),
        ("[A][A]", "column 4 of the graph: 'A' is defined a second time"),
        ("dag {\n A -- B }", "Line 2, column 4 of the graph: the edge has no direction"),
        ("digraph { A -> B [dir=none] }", "no direction"),
        ('digraph { edge [dir=none] "A" -> "B" ; }', "no direction"),  # as bnlearn writes it
        ("digraph { A -> B [arrowhead=none] }", "no direction"),
        ("digraph { A -> B [dir=both, arrowtail=odot] }", "no direction"),
        ("dag { blood-pressure -> X }", "column 12 .* hyphen in double quotes"),
        ("dag { IL-6 -> X }", "hyphen"),
        ("Lung cancer -> Death", "'cancer' directly follows 'Lung'"),
        ("Smoking -> Lung cancer", "column 17"),
        ("dag { A -> B } dag { C -> D }", "column 16"),
        ("pag { A @-> B }", "column 9"),
        ("dag { A => B }", "column 10 of the graph: expected a name, but got '>'"),
        ("dag { A -> B", "expected '}', but got the end"),
        ("A -> B }", "column 8"),
        ('dag { "A -> B }', "column 7"),
        ("A [label=<b", "expected '>'"),
        ("{" * 100, "more than 64 deep"),
        (" ", "A graph is text"),
    ],
)
def test_locates_a_syntax_error(text, message):
    with pytest.raises(ss.FormatError, match=message):
        ss.Dag.from_text(text)


@pytest.mark.parametrize("text", ["[A|B][B|A]", "A -> B -> A"])
def test_rejects_a_cycle(text):
    with pytest.raises(ss.ModelError, match="cycle"):
        ss.Dag.from_text(text)


def test_exchanges_graphs_with_networkx():
    dag = COLLIDER.with_hidden_causes([("A", "D")])
    graph = dag.to_networkx()
    assert nx.is_d_separator(graph, {"A"}, {"B"}, set())
    actual = ss.Dag.from_networkx(graph)
    assert (actual, actual.variables, actual.hidden) == (dag, dag.variables, dag.hidden)
    for invalid, message in (nx.Graph([(1, 2)]), "directed"), (nx.DiGraph([(1, "1")]), "twice"):
        with pytest.raises(ss.ModelError, match=message):
            ss.Dag.from_networkx(invalid)


@pytest.mark.parametrize("text", ["from, to\n1, 2\n2, x\n", "from,to\n1,2\n,\n2,x\n"])
def test_frame_of_arcs_ignores_spaces_and_empty_rows(text):
    assert ss.Dag.from_pandas(pd.read_csv(io.StringIO(text))).arcs == (("1", "2"), ("2", "x"))


def test_exchanges_frames_of_arcs():
    assert ss.Dag.from_pandas(COLLIDER.to_pandas(), COLLIDER.variables) == COLLIDER
    assert ss.Dag.from_pandas(pl.DataFrame({"To": ["B"], "From": ["A"]})).arcs == (("A", "B"),)
    for columns, message in (
        ({"a": [1], "b": [2]}, "parent and child"),
        ({"from": ["A"], "to": [None]}, "Row 1"),
    ):
        with pytest.raises(ss.ModelError, match=message):
            ss.Dag.from_pandas(pd.DataFrame(columns))
