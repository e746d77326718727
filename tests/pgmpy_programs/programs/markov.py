import numpy as np
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.inference import BeliefPropagation, VariableElimination
from pgmpy.models import DiscreteMarkovNetwork

from .prelude import make_student


def make_cycle(size):
    edges = [(f"V{index}", f"V{(index + 1) % size}") for index in range(size)]
    model, rng = DiscreteMarkovNetwork(edges), np.random.default_rng(0)
    model.add_factors(*(DiscreteFactor(edge, [3, 3], 10 * rng.random(9)) for edge in edges))
    return model


def exercise_markov_queries():
    model = make_cycle(4)
    yield model.check_model(), model.get_partition_function(), dict(model.get_cardinality())
    yield model.get_factors("V0"), sorted(model.markov_blanket("V0"))
    yield model.get_local_independencies() == model.copy().get_local_independencies()
    for engine in VariableElimination(model), BeliefPropagation(model):
        yield engine.query(["V0", "V2"], {"V1": 2}, show_progress=False)
        yield engine.query(["V0", "V2"], joint=False, show_progress=False)
        yield engine.map_query(["V0", "V3"], {"V1": 2}, show_progress=False)
        yield engine.map_query(list(model), show_progress=False)
    model.factors[0].values[0] = 0
    yield model.get_partition_function()
    yield make_student().to_markov_model().get_partition_function()
    model.add_factors(DiscreteFactor(["V0", "V2"], [3, 3], np.ones(9)))
    yield model.check_model
