"""Blocks as spreadsheets and GeNIe copy them. In these tests, "|" stands for a tab."""

import itertools

import numpy as np
import pytest

import sepset as ss
from tests.workbench.client import ApiError, Client

GRADE_ROWS = [[0.1, 0.2, 0.7], [0.2, 0.3, 0.5], [0.6, 0.3, 0.1], [0.4, 0.4, 0.2]]
MERGED_BLOCK = """Intelligence|Difficulty|A|B|C
low|easy|0.1|0.2|0.7
|hard|0.2|0.3|0.5
high|easy|0.6|0.3|0.1
|hard|0.4|0.4|0.2"""
GENIE_BLOCK = """Intelligence|low||high|
Difficulty|easy|hard|easy|hard
A|0.1|0.2|0.6|0.4
B|0.2|0.3|0.3|0.4
C|0.7|0.5|0.1|0.2"""


def paste_block(client, variable, text):
    rows = client("paste", variable=variable, text=text.replace("|", "\t"))["rows"]
    client.apply_edit("set_rows", variable=variable, rows=rows)
    return [row["values"] for row in client("table", variable=variable)["rows"]]


def append_column(text, heading):
    return "\n".join(f"{line}|{'1' if index else heading}" for index, line in enumerate(text.split("\n")))


def create_client(states):
    """Return a client of A -> B, in which both variables have `states`."""
    uniform = [1 / len(states)] * len(states)
    nodes = [ss.Node("A", states, uniform), ss.Node("B", states, [uniform] * len(states), ["A"])]
    return Client(ss.Network(nodes))


@pytest.mark.parametrize(
    "text",
    [
        MERGED_BLOCK,
        MERGED_BLOCK.upper(),
        MERGED_BLOCK.replace("|", ","),
        MERGED_BLOCK.replace("|", ";").replace(".", ","),
        MERGED_BLOCK.split("\n", 1)[1],
        f"Table 3: grades\n\n{MERGED_BLOCK}\nTotal||1.3|1.2|1.5\n\nSource: an expert",
        append_column(MERGED_BLOCK, "Total"),
        append_column(MERGED_BLOCK, ""),
        "0.1|0.2|0.7|1\n0.2|0.3|0.5|1\n0.6|0.3|0.1|100%\n0.4|0.4|0.2|1",
        MERGED_BLOCK.replace("C\n", "C\n||p|p|p\n"),
        GENIE_BLOCK,
        GENIE_BLOCK.swapcase(),
        GENIE_BLOCK.replace("low||high|", "low|low|high|high"),
        GENIE_BLOCK.replace("Intelligence", "").replace("Difficulty", ""),
        f"{GENIE_BLOCK}\nSum|1|1|1|1",
        f"{GENIE_BLOCK}\n|1|1|1|1",
        f"P(Grade)\n{GENIE_BLOCK}",
        "0.1|0.2|0.6|0.4\n0.2|0.3|0.3|0.4\n0.7|0.5|0.1|0.2\n1|1|1|1",
    ],
)
def test_layouts_give_the_same_table(client, text):
    assert paste_block(client, "Grade", text) == GRADE_ROWS


@pytest.mark.parametrize("states", [["no", "yes"], ["0", "1"], ["1", "2", "3"], ["Total", "Partial", "None"]])
def test_shuffled_blocks_align_when_all_variables_share_states(states):
    rng, size = np.random.default_rng(0), len(states)
    for parents, is_transposed in itertools.product([["P"], ["P", "Q"]], [False, True]):
        table = rng.dirichlet(np.ones(size), [size] * len(parents))
        nodes = [ss.Node(name, states, np.ones(size) / size) for name in parents]
        client = Client(ss.Network([*nodes, ss.Node("X", states, np.ones_like(table) / size, parents)]))
        configurations = itertools.product(states, repeat=len(parents))
        lines = [[*labels, *row] for labels, row in zip(configurations, table.reshape(-1, size), strict=True)]
        block = np.array([[*parents, *states], *rng.permutation(np.array(lines, str))])
        block = block[:, [*rng.permutation(len(parents)), *(len(parents) + rng.permutation(size))]]
        text = "\n".join(map("|".join, block.T if is_transposed else block))
        assert paste_block(client, "X", text) == pytest.approx(table.reshape(-1, size))


def test_titles_match_as_labels(client):
    client.apply_edit("describe_variable", variable="SAT", state_titles={"low": "Under 1200"})
    client.apply_edit(
        "describe_variable", variable="Intelligence", title="IQ", state_titles={"high": "Gifted"}
    )
    text = "iq|high|under 1200\ngifted|0.7|0.3\nlow|0.9|0.1"
    assert paste_block(client, "SAT", text) == [[0.1, 0.9], [0.3, 0.7]]


def test_gate_takes_merged_causes():
    cause = ss.Node("Flu", ["none", "mild", "severe"], [0.8, 0.1, 0.1])
    client = Client(ss.Network([cause, ss.Node("Fever", ["no", "yes"], ss.NoisyOr({"Flu": {"mild": 0.5}}))]))
    text = "cause|state|YES\nflu|severe|0.9\n|mild|0.4\nLeak||0.01"
    assert paste_block(client, "Fever", text) == [[0.01], [0], [0.4], [0.9]]


def test_reports_ignored_column(client):
    text = append_column(MERGED_BLOCK, "Experience").replace("|", "\t")
    assert client("paste", variable="Grade", text=text)["notes"] == [
        "The pasted cells under 'Experience' were left out."
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GENIE_BLOCK.replace("high", "hihg"), "'hihg' is not a state of Intelligence. Did you mean 'high'"),
        (MERGED_BLOCK.replace("low", ""), "'' is not a state of Intelligence"),
        (MERGED_BLOCK.replace("Intelligence|Difficulty", "X|Y"), "no heading for 'Intelligence'"),
        (MERGED_BLOCK.replace("|C", "|D"), "no heading for 'C'"),
        ("A|B|D\n0.1|0.2|0.7", "not numbers, and not a complete set"),
        (append_column(MERGED_BLOCK, "a").replace("|1", "|2"), "heading 'A' twice"),
        (GENIE_BLOCK.replace("high", ""), "Two rows with the same labels"),
        ("B\n0.2\n0.3", "'B' are not numbers"),
        ("A|B|C", "no numbers"),
        ("1|" * 2000 + "\n1" * 2000, "at most 1,000,000 cells"),
    ],
    ids=range(10),
)
def test_invalid_block_error_names_cause(client, text, message):
    with pytest.raises(ApiError, match=message):
        paste_block(client, "Grade", text)


def test_rejects_block_that_fits_in_both_orientations():
    client = create_client(["x", "y", "z"])
    with pytest.raises(ApiError, match=r"ambiguous.*across and down"):
        paste_block(client, "B", "A|x|y|z\nx|0|1|0\ny|0|0|1\nz|1|0|0")
    assert paste_block(client, "B", "A|x|y|z\nx|0|1|0\ny|1|0|0\nz|0|0|1") == [[0, 1, 0], [1, 0, 0], [0, 0, 1]]
