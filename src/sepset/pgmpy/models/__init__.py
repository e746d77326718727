"""pgmpy's mutable models, under the class names of every version of pgmpy."""

from sepset.pgmpy.bridge.unsupported import register_module
from sepset.pgmpy.models.discrete import BayesianModel, BayesianNetwork, DiscreteBayesianNetwork, NaiveBayes
from sepset.pgmpy.models.dynamic import DynamicBayesianNetwork, DynamicNode
from sepset.pgmpy.models.linear_gaussian import LinearGaussianBayesianNetwork
from sepset.pgmpy.models.markov import DiscreteMarkovNetwork, MarkovModel, MarkovNetwork

__all__ = [
    "BayesianModel",
    "BayesianNetwork",
    "DiscreteBayesianNetwork",
    "DiscreteMarkovNetwork",
    "DynamicBayesianNetwork",
    "DynamicNode",
    "LinearGaussianBayesianNetwork",
    "MarkovModel",
    "MarkovNetwork",
    "NaiveBayes",
]

register_module(__name__, *__all__)
