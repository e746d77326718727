import numpy as np
import pandas as pd
from pgmpy.base import DAG
from pgmpy.inference import CausalInference
from pgmpy.models import DiscreteBayesianNetwork


def exercise_back_door_sets():
    engine = CausalInference(DAG([*map(tuple, ["SW", "SM", "SA", "WD", "MD", "AD", "AM"])]))
    yield repr(engine), engine.observed_variables
    for pair in "WD", "SD", "MD", "AD":
        yield engine.get_all_backdoor_adjustment_sets(*pair)
    yield engine.get_minimal_adjustment_set("A", "M"), engine.get_minimal_adjustment_set("S", "D")
    for covariates in [], ["S"], ["M"], ["M", "A"]:
        yield engine.is_valid_backdoor_adjustment_set("W", "D", covariates)
        yield engine.is_valid_adjustment_set(["W"], ["D"], covariates)
    yield list(engine.get_proper_backdoor_graph(["S"], ["M"]).edges())
    yield engine.get_all_frontdoor_adjustment_sets("S", "D")


def exercise_front_door_sets():
    edges = [("X", "M"), ("M", "N"), ("N", "Y"), ("U", "X"), ("U", "Y"), ("X", "K")]
    engine = CausalInference(DiscreteBayesianNetwork(edges, latents={"U"}))
    yield engine.get_all_frontdoor_adjustment_sets("X", "Y"), engine.get_minimal_adjustment_set("X", "Y")
    yield [
        engine.is_valid_frontdoor_adjustment_set("X", "Y", nodes) for nodes in ("M", ["K"], None, ["M", "N"])
    ]
    yield engine.get_all_frontdoor_adjustment_sets("Y", "X")
    yield lambda: engine.get_all_backdoor_adjustment_sets("X", "Y")


def exercise_linear_effects():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 4)).cumsum(axis=1), columns=list("ZXMY"))
    yield CausalInference(DAG([("Z", "X"), ("Z", "Y"), ("X", "Y")])).estimate_ate("X", "Y", data)
    front_door = DAG([("U", "X"), ("U", "Y"), ("X", "M"), ("M", "Y")], latents={"U"})
    yield CausalInference(front_door).estimate_ate("X", "Y", data)
