"""pgmpy's inference classes."""

from sepset.pgmpy.bridge.unsupported import register_module
from sepset.pgmpy.inference.approximate import ApproxInference
from sepset.pgmpy.inference.causal import CausalInference
from sepset.pgmpy.inference.dynamic import DBNInference
from sepset.pgmpy.inference.exact import BeliefPropagation, Inference, VariableElimination

__all__ = [
    "ApproxInference",
    "BeliefPropagation",
    "CausalInference",
    "DBNInference",
    "Inference",
    "VariableElimination",
]

register_module(__name__, "base", "dbn_inference", "ApproxInference", "CausalInference", "ExactInference")
