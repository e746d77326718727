"""Each generator in programs/ runs on pgmpy, and again with `sepset.pgmpy` in its imports.

The yielded values must agree. A yielded function is called, and must raise the same built-in error in both.
"""

import re
import sys
from importlib import import_module
from numbers import Real
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest

import sepset as ss
from sepset.pgmpy.bridge.unsupported import UnsupportedName

SOURCES = {file.stem: file.read_text("utf-8") for file in Path(__file__).with_name("programs").glob("*.py")}
PRELUDE = SOURCES.pop("prelude")
PROGRAMS = [(file, name) for file in sorted(SOURCES) for name in re.findall(r"def (\w+)\(\):", SOURCES[file])]
ERRORS = (KeyError, TypeError, ValueError)

# The public names of each pgmpy module that raise `UnsupportedName`. All the others must be available.
UNSUPPORTED_NAMES = {
    "base": "ADMG AncestralBase MAG SimpleCausalModel",
    "ci_tests": (
        "GCM GeneralizedCov HotellingLawley IndependenceMatch ModifiedLogLikelihood PearsonrEquivalence "
        "PillaiTrace RoysLargestRoot WilksLambda"
    ),
    "estimators": (
        "BDs ExpertInLoop GES IVEstimator MarginalEstimator MirrorDescentEstimator "
        "MmhcEstimator SEMEstimator StructureEstimator"
    ),
    "factors": "FactorDict FactorSet factorset_divide factorset_product",
    "inference": "BeliefPropagationWithMessagePassing Mplp",
    "models": (
        "ClusterGraph FactorGraph FunctionalBayesianNetwork JunctionTree MarkovChain SEM SEMAlg SEMGraph"
    ),
    "readwrite": "PomdpXReader PomdpXWriter UAIReader UAIWriter XBNReader XBNWriter",
    "sampling": "BayesianModelInference",
}

pytestmark = [
    pytest.mark.usefixtures("requires_pgmpy"),
    pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning"),
]


def run_program(file, name, package):
    module = sys.modules["program"] = ModuleType("program")
    text = PRELUDE + re.sub(r"from \.prelude .*", "", SOURCES[file])
    exec(compile(text.replace("from pgmpy", f"from {package}"), file, "exec"), vars(module))
    return [to_comparable(value) for value in getattr(module, name)()]


def to_comparable(value):
    """Return the observable content of `value` as lists and dicts, without orders that come from a set."""
    if callable(value):
        with pytest.raises(ERRORS) as caught:
            value()
        return next(kind for kind in ERRORS if isinstance(caught.value, kind))
    if hasattr(value, "state_names"):
        order = value.variables if hasattr(value, "variable") else sorted(value.variables, key=repr)
        values = value.values.transpose([value.variables.index(item) for item in order])
        return [
            type(value).__name__,
            to_comparable([order, [value.state_names[item] for item in order], values]),
        ]
    if isinstance(value, pd.DataFrame):
        return {"index": list(value.index)} | {
            key: to_comparable(item.tolist()) for key, item in value.items()
        }
    if isinstance(value, np.ndarray | np.generic):
        return to_comparable(value.tolist())
    if isinstance(value, dict):
        return {key: to_comparable(item) for key, item in value.items()}
    return [to_comparable(item) for item in value] if isinstance(value, list | tuple) else value


def assert_same(actual, expected):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, Real) and not isinstance(expected, bool):
        assert actual == pytest.approx(expected, rel=1e-9, abs=1e-12)
    else:
        assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize(("file", "name"), PROGRAMS)
def test_program_results_equal_pgmpy(file, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "program", None)
    expected = run_program(file, name, "pgmpy")
    assert expected
    assert_same(run_program(file, name, "sepset.pgmpy"), expected)


@pytest.mark.parametrize("module", UNSUPPORTED_NAMES)
def test_supports_every_pgmpy_name_except_those_listed(module):
    original, adapter = (import_module(f"{package}.{module}") for package in ("pgmpy", "sepset.pgmpy"))
    public_names = {name for name in original.__all__ if hasattr(original, name) and not name.startswith("_")}
    missing_names = public_names - vars(adapter).keys()
    assert missing_names == set(UNSUPPORTED_NAMES[module].split())
    for name in missing_names:
        with pytest.raises(UnsupportedName, match=f"has no {name}"):
            getattr(adapter, name)


def test_em_from_the_same_seed_reaches_the_same_tables():
    from pgmpy import estimators, models

    from sepset.pgmpy import estimators as our_estimators
    from sepset.pgmpy import models as our_models

    data = ss.example("student").sample(400, seed=0)[["SAT", "Letter", "Grade"]].astype(str)
    fitted_cpds = []
    for learners, networks in (estimators, models), (our_estimators, our_models):
        model = networks.DiscreteBayesianNetwork([("H", column) for column in data], latents={"H"})
        em = learners.ExpectationMaximization(model, data)
        fitted_cpds.append(
            {cpd.variable: cpd for cpd in em.get_parameters(seed=1, max_iter=25, show_progress=False)}
        )
    for variable, expected in fitted_cpds[0].items():
        assert fitted_cpds[1][variable].state_names == expected.state_names
        assert fitted_cpds[1][variable].values == pytest.approx(expected.values, abs=0.01)


@pytest.mark.parametrize(("test", "peer"), [("chi2-yates", "ChiSquare"), ("g2-yates", "GSq")])
def test_independence_tests_equal_pgmpy(kernel_mode, test, peer):
    from pgmpy import ci_tests

    data = ss.example("student").sample(80, seed=2)
    sparse = ["Intelligence", "Difficulty", "SAT"][: 2 if peer == "GSq" else 3]  # empty strata give pgmpy NaN
    for given in [], ["Intelligence"], sparse:
        expected = getattr(ci_tests, peer)(data)
        expected.run_test("Grade", "Letter", given)
        actual = ss.independence_test(data, "Grade", "Letter", given, test=test)
        assert actual == pytest.approx((expected.statistic_, expected.dof_, expected.p_value_))
