"""The examples' numbers, checked by factor algebra, which uses no engine, and then by the engine."""

import pytest

from sepset.errors import ModelError
from sepset.examples import EXAMPLES, HYBRID_EXAMPLES, example
from sepset.model.independence import independent, is_imap
from tests.model.joints import compute_joint


def parse_evidence(text):
    return dict(finding.split("=") for finding in text.split())


known_answers = pytest.mark.parametrize(
    ("name", "event", "evidence", "answer"),
    [
        ("student", "Letter=strong", "", 0.502336),
        ("student", "Letter=strong", "Intelligence=low", 0.388600),
        ("student", "Intelligence=high", "Grade=C", 0.078947),
        ("student", "Intelligence=high", "Grade=B", 0.174757),
        ("student", "Intelligence=high", "Grade=C Difficulty=hard", 0.109091),
        ("student", "Intelligence=high", "Grade=B Difficulty=hard", 0.339623),
        ("student", "Intelligence=high", "Grade=C SAT=high", 0.578313),
        ("student", "Difficulty=hard", "Grade=C SAT=high", 0.759560),
        ("six_binary", "E=1", "", 0.5323),
        ("six_binary", "A=1", "E=1", 0.323690),
        ("six_binary", "B=1", "E=1", 0.141086),
        ("icy_road", "Snow=no Ice=no Slippery=yes Fall=yes", "", 0.00576),
        ("or_gate", "X2=1", "Y=1", 2 / 3),
        ("or_gate", "X2=1", "Y=1 X1=1", 1 / 2),
        ("two_coins", "Second=heads", "First=heads", 0.757143),
        ("sprinkler", "WetGrass=yes", "", 0.6471),
        ("sprinkler", "Sprinkler=yes", "WetGrass=yes", 0.2781 / 0.6471),
        ("sprinkler", "Rain=yes", "WetGrass=yes", 0.4581 / 0.6471),
        ("asia", "either=yes", "", 0.064828),
        ("asia", "xray=yes", "", 0.110290),
        ("asia", "dysp=yes", "", 0.435971),
    ],
)


@known_answers
def test_known_answers(name, event, evidence, answer):
    posterior = compute_joint(example(name).nodes).condition(parse_evidence(evidence)).normalize()
    assert posterior.condition(parse_evidence(event)).total() == pytest.approx(answer, abs=1e-6)


@known_answers
@pytest.mark.parametrize("method", ["auto", "elimination", "junction-tree"])
def test_the_engine_gives_the_known_answers(name, event, evidence, answer, method):
    net, event, evidence = example(name), parse_evidence(event), parse_evidence(evidence)
    probabilities = [
        net.query(list(event), evidence, method=method)[event],
        net.probability(event | evidence, method=method) / net.probability(evidence, method=method),
    ]
    if len(event) == 1:
        probabilities.append(net.marginals(evidence, method=method)[next(iter(event))][event])
    assert probabilities == pytest.approx([answer] * len(probabilities), abs=1e-6)


@pytest.mark.parametrize("name", EXAMPLES + HYBRID_EXAMPLES)
def test_every_example_is_described_and_obeys_its_graph(name):
    net = example(name)
    assert net.name == name
    assert net.description
    assert net.is_discrete == (name in EXAMPLES)
    if net.is_discrete:
        joint = compute_joint(net.nodes)
        assert joint.total() == pytest.approx(1)
        assert is_imap(net.dag, joint)


def test_the_student_has_15_free_parameters_against_47():
    student = example("student")
    assert (student.free_parameters, student.joint_parameters) == (15, 47)


def test_the_students_graph_with_and_without_a_job():
    dag = example("student").dag
    assert dag.d_separated("Difficulty", "SAT")
    assert not dag.d_separated("Difficulty", "SAT", given="Grade")
    assert not dag.d_separated("Difficulty", "SAT", given="Letter")
    assert dag.d_separated("Difficulty", "SAT", given=["Grade", "Intelligence"])
    dag = dag.with_variables("Job").with_arcs([("Letter", "Job"), ("SAT", "Job")])
    assert dag.d_separated("Letter", "SAT", given="Grade")
    assert not dag.d_separated("Letter", "SAT", given=["Grade", "Job"])


def test_the_tosses_are_independent_only_given_the_coin():
    joint = compute_joint(example("two_coins").nodes)
    assert independent(joint, "First", "Second", given="Coin")
    assert not independent(joint, "First", "Second")


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(ModelError, match="Did you mean 'icy_road'"):
        example("icy-road")
