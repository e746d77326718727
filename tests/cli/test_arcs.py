"""Parsing arc lists."""

import pytest

import sepset as ss
from sepset.cli.arcs import parse_arcs
from sepset.cli.console import UsageError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("X<-Z->Y", [("Z", "X"), ("Z", "Y")]),
        (" A -> B <- C ; D->A\n E->A,", [("A", "B"), ("C", "B"), ("D", "A"), ("E", "A")]),
        ("Lung cancer->X-ray, Größe->उम्र", [("Lung cancer", "X-ray"), ("Größe", "उम्र")]),
        ('"a->b, ""c""" <- "Income ($)"', [("Income ($)", 'a->b, "c"')]),
        ("Age->Age group, Sepal.Length->X'", [("Age", "Age group"), ("Sepal.Length", "X'")]),
    ],
)
def test_parses_chains(text, expected):
    assert parse_arcs([text], ()) == expected


def test_column_names_may_contain_delimiters():
    columns = ["a", "a, b", "c<-d", "cost ($)"]
    assert parse_arcs(["a, b->c<-d, a->cost ($)"], columns) == [("a, b", "c<-d"), ("a", "cost ($)")]


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"X->Y, X{arrow}Z->Y"
            for arrow in ["-->", "->>", "<--", "--", "=>", "→", "~", "<", "+", "|", "<=>"]
        ),
        *["X->Y Z->Y", "X->Y-Z, Z->X, W->Y", "X->{Y,Z}", "X->(Y)", "X->Y, Z", "X->", "X->->Y", '"X->Y', ""],
        "X<->Y",
        "X->Y-, Y->Z",
    ],
)
def test_rejects_unknown_punctuation(text):
    with pytest.raises(UsageError):
        parse_arcs([text], ())


def test_reversed_arrow_makes_a_confounder(sepset):
    result = sepset("identify", "X->Y, X<-Z->Y", "Y", "--do", "X", "--json").json
    assert result["adjustment_sets"] == [["Z"]]


def test_bidirected_arc_is_a_hidden_common_cause(sepset):
    outcome = sepset("identify", "X->Y, X<->Y", "Y", "--do", "X")
    assert outcome.status != 0
    assert "identif" in outcome.err
    assert sepset("identify", "X->M->Y<->X", "Y", "--do", "X", "--json").json["method"] == "front door"


def test_effect_with_a_bidirected_arc_equals_a_named_hidden_cause(sepset):
    ss.example("student").sample(500, seed=0).to_csv("cases.csv", index=False)
    arguments = "Letter", "--do", "Intelligence=high", "--data", "cases.csv", "--json"
    chain = "Intelligence->Grade->Letter"
    expected = sepset("effect", f"{chain}<-U->Intelligence", "--hidden", "U", *arguments).json
    assert sepset("effect", f"{chain}<->Intelligence", *arguments).json == expected


@pytest.mark.parametrize("edge", ["o->", "<-o", "o-o", "-->"])
def test_an_edge_of_a_pag_is_not_read_as_part_of_a_name(sepset, edge):
    result = sepset("identify", f"Z {edge} X, X->Y", "Y", "--do", "X")
    assert f"{edge} is an edge of a partial ancestral graph" in result.err
