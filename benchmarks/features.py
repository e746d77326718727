"""The library call, CLI command and server method of each feature, and their input files."""

import json
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import sepset as ss
from benchmarks import generated, networks
from benchmarks.decision import build_random_diagram
from benchmarks.temporal import build_chain_model

_CASE_COUNT = 20
_MAX_FINDINGS = 40
_MAX_CHAINS = 6
_MISSING_FRACTION = 0.03


class Size(NamedTuple):
    """The sizes of the inputs, which `Feature.subject` describes."""

    variables: int
    columns: int
    rows: int
    steps: int
    hybrid_variables: int
    hybrid_rows: int
    equations: int
    diagram_variables: int


class Feature(NamedTuple):
    """`library` is an expression and `cli` a command line, over the fields of a case.

    `server` is a method, then the fields that it is sent, as `name`, `name=JSON` or `upload=FILE`;
    `attach=FILE` attaches a table first. `model` is the file that a script loads as `net`, and that the
    server opens. `subject` describes the input, over the fields of `Size`.
    """

    library: str
    cli: str
    server: str = ""
    model: str = "model.bif"
    subject: str = "{variables:,} variables"


_TableFeature = partial(Feature, model="source.bif", subject="{rows:,} rows of {columns}")
_SequenceFeature = partial(Feature, model="dynamic.json", subject="{steps:,} steps")
_HybridFeature = partial(Feature, model="hybrid.json", subject="{hybrid_variables} mixed variables")
_HybridTableFeature = partial(_HybridFeature, subject="{hybrid_rows:,} rows of {hybrid_variables} mixed")
_EquationFeature = partial(Feature, model="equations.json", subject="{equations} equations")
_DiagramFeature = partial(Feature, model="diagram.json", subject="{diagram_variables} variables, 3 decisions")

FEATURES = {
    "query": Feature(
        "net.query(variable, evidence)", "query model.bif {variable} {findings}", "query variables evidence"
    ),
    "marginals": Feature("net.marginals(evidence)", "query model.bif {findings}", "query evidence"),
    "mpe": Feature("net.mpe(evidence)", "query model.bif --mpe {findings}", "mpe evidence"),
    "k-best": Feature("net.explanations(10, evidence)", "query model.bif --mpe --best 10 {findings}"),
    "estimate": Feature(
        "net.marginals(evidence, method='sample', samples=10_000, seed=0)",
        "query model.bif --method sample --samples 10000 --seed 0 {findings}",
    ),
    "sample": _TableFeature("net.sample(rows, seed=0)", "sample source.bif -n {rows} --seed 0 -o out.csv"),
    "predict": _TableFeature(
        "net.predict_proba('cases.csv', column)", "predict source.bif cases.csv -t {column} -o out.csv"
    ),
    "learn": _TableFeature(
        "ss.learn('cases.csv')", "learn cases.csv -o out.json", "learn revision upload=cases.csv", model=""
    ),
    "fit": _TableFeature("ss.fit(net, 'cases.csv')", "fit source.bif cases.csv -o out.json"),
    "rank_tests": Feature(
        "ss.rank_tests(net, variable, evidence)",
        "tests model.bif {variable} {findings}",
        "tests targets evidence",
    ),
    "impacts": Feature(
        "ss.impacts(net, variable, evidence, state=state)",
        "impacts model.bif {variable}={state} {findings}",
        "impacts variable state evidence",
    ),
    "check": Feature("ss.check_model(net)", "check model.bif", "check"),
    "sensitivity": Feature(
        "ss.sensitivity(net, variable, state, evidence).tornado(0.1)",
        "sensitivity model.bif {variable}={state} --tornado 0.1 {findings}",
        "tornado variable state evidence",
    ),
    "suggest": Feature(
        "ss.suggest(net, variable, state, evidence, at_least=at_least)",
        "suggest model.bif {variable}={state} --at-least {at_least} {findings}",
        "suggest variable state evidence at_least",
    ),
    "effect": Feature(
        "ss.causal.effect(net, outcome, {variable: 's0'}, {variable: 's1'})",
        "effect model.bif {outcome} --do {variable}=s0 --versus {variable}=s1",
    ),
    "identify": Feature(
        "ss.causal.identify(net, outcome, variable)", "identify model.bif {outcome} --do {variable}"
    ),
    "track": _SequenceFeature("net.filter('steps.csv')", "track dynamic.json steps.csv -o out.csv"),
    "draw": Feature("ss.draw(net).to_svg()", "draw model.bif -o out.svg", "export format"),
    "convert": Feature("ss.save(net, 'out.xdsl')", "convert model.bif out.xdsl"),
    "workbook": Feature("ss.save(net, 'out.xlsx')", "convert model.bif out.xlsx"),
    "scenarios": Feature(
        "net.compare_scenarios(variable, [scenario['evidence'] for scenario in scenarios])",
        "",
        "compare targets scenarios",
    ),
    "hybrid query": _HybridFeature(
        "net.query('v3', {'v1': 0.5})",
        "query hybrid.json v3 -e v1=0.5",
        'query variables=["v3"] evidence={"v1":0.5}',
    ),
    "equations": _EquationFeature("net.marginals(seed=0)", "query equations.json --seed 0", "query"),
    "discretize": _EquationFeature("net.discretize()", "discretize equations.json out.json"),
    "solve": _DiagramFeature(
        "ss.InfluenceDiagram(net.nodes).optimize_strategy()", "solve diagram.json", "options"
    ),
    "mixed learn": _HybridTableFeature(
        "ss.learn('mixed.csv', continuous=True)",
        "learn mixed.csv --continuous -o out.json",
        "learn revision choices upload=mixed.csv",
        model="",
    ),
    "mixed fit": _HybridTableFeature("ss.fit(net, 'mixed.csv')", "fit hybrid.json mixed.csv -o out.json"),
    "mixed predict": _HybridTableFeature(
        "net.predict('mixed.csv', 'v3')",
        "predict hybrid.json mixed.csv -t v3 -o out.csv",
        'predict target="v3" upload=mixed.csv',
    ),
    "impute": _HybridTableFeature(
        "net.impute_missing('incomplete.csv')",
        "impute hybrid.json incomplete.csv -o out.csv",
        "impute upload=incomplete.csv",
    ),
    "pag": _HybridTableFeature("ss.learn_pag('mixed.csv')", "pag mixed.csv", model=""),
    "evaluate": _HybridTableFeature(
        "ss.evaluate('mixed.csv', 'v2', structure=net)",
        "evaluate mixed.csv -t v2 --structure hybrid.json",
        'evaluate target="v2" attach=mixed.csv',
    ),
    "bootstrap": _HybridTableFeature(
        "ss.bootstrap('mixed.csv', 10, continuous=False)",
        "bootstrap mixed.csv --resamples 10 --continuous none",
        model="",
    ),
    "classifier": _HybridTableFeature(
        "ss.NetworkClassifier().fit((table := ss.read_table('mixed.csv')).drop(columns='v2'), table['v2'])",
        "",
        model="",
    ),
    "estimate effect": _HybridTableFeature(
        "ss.causal.estimate_effect([('v1', 'v2'), ('v1', 'v4'), ('v2', 'v4')], "
        "'mixed.csv', 'v4', {'v2': 's1'})",
        "effect v1->v2->v4,v1->v4 v4 --do v2=s1 --versus v2=s0 --data mixed.csv",
        model="",
    ),
    "dynamic learn": _SequenceFeature(
        "ss.learn_dynamic('steps.csv', max_lag=2)", "learn steps.csv --max-lag 2 -o out.json", model=""
    ),
}


def write_inputs(directory: Path, size: Size, seed: int) -> list[dict[str, Any]]:
    """Write the files that the features name, and return the cases, which are in `cases.json` too."""
    rng = np.random.default_rng([seed, size.variables, size.columns, size.rows, size.steps])
    net, source = generated.generate_mixed(rng, size.variables), generated.generate_mixed(rng, size.columns)
    ss.save(net, directory / "model.bif")
    ss.save(source, directory / "source.bif")
    source.sample(size.rows, seed=seed).to_csv(directory / "cases.csv", index=False)
    count = min(size.columns // 6, _MAX_CHAINS)
    dynamic = build_chain_model(count, 2, count)
    ss.save(dynamic, directory / "dynamic.json")
    sensors = dynamic.sample(size.steps, seed=seed).drop(columns=list(dynamic.interface))
    sensors.to_csv(directory / "steps.csv", index=False)
    hybrid = generated.generate_hybrid(rng, size.hybrid_variables)
    ss.save(hybrid, directory / "hybrid.json")
    mixed = hybrid.sample(size.hybrid_rows, seed=seed)
    mixed.to_csv(directory / "mixed.csv", index=False)
    mixed.mask(rng.random(mixed.shape) < _MISSING_FRACTION).to_csv(directory / "incomplete.csv", index=False)
    ss.save(generated.generate_equations(rng, size.equations), directory / "equations.json")
    ss.save(build_random_diagram(size.diagram_variables, 3, seed), directory / "diagram.json")

    variable = networks.select_target(net)
    descendants = net.dag.descendants(variable)
    fixed = {
        "variable": variable,
        "variables": [variable],
        "targets": [variable],
        "state": "s0",
        "outcome": next(name for name in reversed(net.dag.topological_order) if name in descendants),
        "column": networks.select_target(source),
        "rows": size.rows,
        "format": "svg",
        "choices": {"continuous": [node.name for node in hybrid.nodes if not node.states]},
    }
    cases = []
    for full_evidence in networks.generate_cases(net, "fifth", _CASE_COUNT, seed, unobserved=variable):
        evidence = dict(list(full_evidence.items())[:_MAX_FINDINGS])
        findings = " ".join(f"-e {name}={state}" for name, state in evidence.items())
        posterior = net.query(variable, evidence)["s0"]
        cases.append(
            {
                **fixed,
                "evidence": evidence,
                "findings": findings,
                "scenarios": [{"evidence": {}}, {"evidence": evidence}],
                "at_least": posterior + (1 - posterior) / 10,
            }
        )
    (directory / "cases.json").write_text(json.dumps(cases))
    return cases
