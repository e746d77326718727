import pickle

import numpy as np
import pandas as pd
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import DBNInference
from pgmpy.models import DynamicBayesianNetwork

EDGES = [(("Z", 0), ("X", 0)), (("X", 0), ("Y", 0)), (("Z", 0), ("Z", 1))]


def make_chain(edges):
    model = DynamicBayesianNetwork(edges)
    model.add_cpds(
        TabularCPD(("Z", 0), 2, [[0.4], [0.6]]),
        TabularCPD(("X", 0), 2, [[0.6, 0.9], [0.4, 0.1]], [("Z", 0)], [2]),
        TabularCPD(("Y", 0), 2, [[0.2, 0.3], [0.8, 0.7]], [("X", 0)], [2]),
        TabularCPD(("Z", 1), 2, [[0.4, 0.7], [0.6, 0.3]], [("Z", 0)], [2]),
    )
    model.initialize_initial_state()
    return model


def exercise_structure():
    model = make_chain(EDGES)
    yield [str(node) for node in model.nodes()], [(str(u), v.to_tuple()) for u, v in model.edges()]
    for edges in model.get_intra_edges(3), model.get_inter_edges():
        yield [(u.node, u.time_slice, v[0], v[1]) for u, v in edges]
    for nodes in model.get_slice_nodes(2), model.get_interface_nodes(), model.get_interface_nodes(1):
        yield sorted(map(str, nodes))
    yield sorted(map(str, model.get_markov_blanket(("Z", 0)))), model.check_model()
    yield sorted(map(str, model.active_trail_nodes(("Z", 0), [("X", 0)])["Z", 0]))
    yield {str(cpd.variable): str(cpd) for cpd in model.get_cpds(time_slice=1)}, len(model.get_cpds())
    yield model.get_constant_bn(2).get_cpds(), list(model.get_constant_bn().edges())
    later = DynamicBayesianNetwork([(("A", 1), ("B", 1)), (("C", 2), ("D", 3))])
    later.add_nodes_from(["E"])
    yield [str(node) for node in later.nodes()], [(str(u), str(v)) for u, v in later.edges()]
    yield lambda: DynamicBayesianNetwork([("A", "B")])
    yield lambda: DynamicBayesianNetwork([(("A", 0), ("B", 2))])
    yield lambda: model.add_edge(("Y", 1), ("Z", 1))


def exercise_filtering_and_smoothing():
    engine = DBNInference(make_chain(EDGES))
    evidence = {("Y", 0): 1, ("Y", 1): 0, ("Y", 2): 1}
    yield engine.forward_inference([("X", 2), ("Z", 0)], evidence), engine.query([("X", 3)])
    yield engine.backward_inference([("X", 2)], evidence), engine.query([("X", 0)], {("Y", 0): 1})
    yield str(engine.query([("X", 1)], {("Y", 1): 0})["X", 1])
    yield DBNInference(pickle.loads(pickle.dumps(engine.model))).query([("Y", 2)])
    yield DBNInference(engine.model.copy()).query([("Y", 2)])
    yield lambda: engine.query([("Y", 0)], evidence)


def exercise_fitting_two_slices():
    columns = [(variable, time_slice) for time_slice in range(2) for variable in "ZXY"]
    model = DynamicBayesianNetwork(EDGES)
    model.fit(pd.DataFrame(np.random.default_rng(0).integers(3, size=(60, 6)), columns=columns))
    yield [model.get_cpds(node).values for node in columns]


def exercise_sample_formats():
    model = make_chain(EDGES)

    def simulate(return_format):
        return model.simulate(4, 3, do={("Y", 1): 0}, show_progress=False, return_format=return_format)

    yield set(simulate("wide")), simulate("wide")["Y", 1].tolist(), simulate("numpy3d")[:, 1, 1]
    for frame in simulate("sorted"), simulate("pd-multiindex"), simulate("pd-list")[3]:
        yield list(frame.columns), list(frame.columns.names), list(frame.index), list(frame.index.names)
