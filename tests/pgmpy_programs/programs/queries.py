import copy
import pickle
from pathlib import Path

import numpy as np
from pgmpy.factors.discrete import State, TabularCPD
from pgmpy.inference import ApproxInference, BeliefPropagation, CausalInference
from pgmpy.inference.ExactInference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.readwrite import BIFReader, BIFWriter, XMLBIFReader, XMLBIFWriter
from pgmpy.sampling import BayesianModelSampling, GibbsSampling

from .prelude import make_cpd, make_student, sample_cases


def exercise_posteriors():
    for engine in VariableElimination, BeliefPropagation:
        yield (
            engine(make_student()).query(["G"]),
            engine(make_student()).query(["L", "I"], {"S": "NA", "D": "hard"}),
        )
        yield engine(make_student()).query(["D", "I"], {"G": np.int64(1)}, joint=False, show_progress=False)
        yield engine(make_student()).map_query(["D", "I", "G"], {"L": 1}, show_progress=False)
        yield engine(make_student()).map_query(show_progress=False)
        yield engine(make_student()).query(
            ["I"], {"D": "easy"}, virtual_evidence=[make_cpd("L", [[0.2], [0.7]])]
        )
    answer = VariableElimination(make_student()).query(["S", "G"], evidence={"L": 0})
    yield str(answer), answer.values, answer.variables, answer.state_names, answer.get_value(G=2, S="None")
    yield VariableElimination(make_student()).query(
        ["L"], elimination_order=["D", "I", "G"], show_progress=False
    )
    yield make_student().get_state_probability({"G": 2, "L": 1})


def exercise_names_of_any_type():
    model = DiscreteBayesianNetwork([(0, ("a", 1)), (0, "0"), ("0", 2.5)])
    states = {0: [1, "1", None], ("a", 1): [(0, 0), (0, 1)], "0": ["", " "], 2.5: [0.5, 1.5]}
    sizes = {variable: len(labels) for variable, labels in states.items()}
    for seed, node in enumerate(model.nodes()):
        family = {member: states[member] for member in (node, *model.get_parents(node))}
        model.add_cpds(TabularCPD.get_random(node, model.get_parents(node), sizes, family, seed))
    engine = VariableElimination(model)
    yield engine.query([0], {("a", 1): (0, 1), 2.5: 1.5}), engine.query([("a", 1), "0"], {0: "1"})
    yield engine.map_query([0, ("a", 1)], {"0": " "}, show_progress=False), model.is_dconnected(0, 2.5, ["0"])


def exercise_queries_after_edits():
    model = make_student()
    held = model.get_cpds("I").values
    engine = VariableElimination(model)
    yield engine.query(["L"])
    held[:] = 0.1, 0.9
    yield engine.query(["L"])
    model.get_cpds("D").values = np.array([0.2, 0.8])
    yield engine.query(["L"])
    model.get_cpds("L").get_values()[:, 0] = 0.5
    yield engine.query(["L"])
    model.add_cpds(make_cpd("D", [[1], [0]]))
    yield engine.query(["L"])
    model.cpds[0] = make_cpd("D", [[0], [1]])
    yield engine.query(["L"])
    model.get_cpds("D").set_value(0.25, D="easy")
    model.get_cpds("D").normalize()
    yield engine.query(["L"])
    model.add_edge("S", "L")
    model.remove_edge("G", "L")
    model.add_cpds(make_cpd("L", [[0.3, 0.8], [0.7, 0.2]], "S"))
    yield engine.query(["L"])
    twins = [model.copy(), copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    held[:] = 0.5
    engine.query(["L"]).values[:] = 0
    yield engine.query(["L"]), [VariableElimination(twin).query(["L"]) for twin in twins]


def exercise_predictions():
    model, data = make_student(), sample_cases(14)[::-1]
    yield model.predict(data.drop(columns="I"), n_jobs=1), model.predict(data[["L", "S"]], n_jobs=1)
    yield model.predict_probability(data.drop(columns="G")), model.predict_probability(data[["L", "D"]])
    gaps = data.drop(columns="I").astype({"G": float})
    gaps.loc[[1, 4], "G"] = np.nan
    yield model.predict(gaps, n_jobs=1)
    yield lambda: model.predict(data)
    yield lambda: model.predict(data[["L"]].assign(other=1))


def exercise_interventions():
    engine = CausalInference(make_student())
    yield engine.query(["S"], do={"D": "hard"}), engine.query(["L"], do={"G": 2}, show_progress=False)
    yield engine.query(["G"], do={"I": True}, evidence={"L": 1})
    yield engine.query(["L"], do={"S": "NA"}, adjustment_set={"I"}, show_progress=False)


def exercise_files():
    for name, kind in ("a.bif", "bif"), ("a.xml", "xmlbif"):
        make_student().save(name, filetype=kind)
        model = DiscreteBayesianNetwork.load(name, filetype=kind)
        yield set(model.edges()), [model.get_cpds(node) for node in sorted(model.nodes())]
    for writer, reader in (BIFWriter, BIFReader), (XMLBIFWriter, XMLBIFReader):
        model = reader(string=str(writer(make_student()))).get_model()
        yield VariableElimination(model).query(["I"], {"G": "1"})
    reader = BIFReader("a.bif")
    yield reader.get_model().get_cpds(), reader.variable_states


def exercise_invalid_input():
    engine = VariableElimination(make_student())
    yield lambda: engine.query(["G"], {"G": 1})
    yield lambda: engine.query([])
    yield lambda: engine.query(["I"], {"G": 0})
    yield lambda: engine.query(["I"], {"D": 1})


def exercise_predicted_types():
    model, data = make_student(), sample_cases(70)
    for rows in data[:1], data[:3], data[:3].astype("category"), data[:1].convert_dtypes(), data:
        for absent in "SIG":
            predicted = model.predict(rows.drop(columns=absent), n_jobs=1)
            yield predicted, list(predicted), [str(dtype) for dtype in predicted.dtypes]


def exercise_arguments_by_position():
    yield CausalInference(make_student()).query(["L"], {"G": 1}, None, None, "ve", False)
    yield BayesianModelSampling(make_student()).forward_sample(3, False, 1, False).shape
    yield XMLBIFReader(string=str(XMLBIFWriter(make_student(), "utf-8", True))).variable_CPD
    yield lambda: make_student().simulate(5, {"G": 1}, {"G": 1})


def exercise_file_without_names():
    Path("a.uai").write_text("BAYES\n1\n2\n1\n1 0\n2\n0.25 0.75\n")
    yield DiscreteBayesianNetwork.load("a.uai").states


def exercise_frequencies_in_given_samples():
    engine, samples, states = ApproxInference(make_student()), sample_cases(200), make_student().states
    yield engine.get_distribution(samples, ["G", "S"], {"G": [1, 2, 3], "S": ["None", "NA"]})
    yield engine.query(["L"], samples=samples, state_names={"L": states["L"]})
    marginals = engine.query(["G", "D"], samples=samples, state_names=states, joint=False)
    yield {variable: factor.values for variable, factor in marginals.items()}
    yield engine.map_query(["G", "L"], samples=samples)


def exercise_gibbs_sampling():
    sampler, start = GibbsSampling(make_student()), [State(variable, 1) for variable in "IGDLS"]
    frame = sampler.sample(start, size=5, seed=0)
    yield frame[:1], list(frame), [str(dtype) for dtype in frame.dtypes], list(sampler.variables)
    yield [[state.var for state in row] for row in sampler.generate_sample(size=2)]
    yield [state.state for state in sampler.state] == sampler.sample(sampler.state).iloc[0].tolist()
    yield lambda: sampler.sample([State(variable, 5) for variable in "IGDLS"])


def exercise_printing_whole_tables():
    cpd = TabularCPD.get_random("A", list("BCDEF"), seed=0)
    cpd.values = cpd.values.round(3)
    truncate, TabularCPD._truncate_strtable = TabularCPD._truncate_strtable, lambda self, text: text
    try:
        whole = str(cpd)
    finally:
        TabularCPD._truncate_strtable = truncate
    yield whole, "..." in whole, str(cpd), "..." in str(cpd)
