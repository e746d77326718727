"""Compilation of a network and its evidence to simulation programs.

Variables that are not ancestors of a target or a finding are pruned, and observed values are folded into the
expressions. What remains splits into parts that are independent given the observed values, and each is a
program, so that the findings of one part add no variance to the others.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from sepset._utils.array_types import Array
from sepset.errors import ModelError
from sepset.graph.traversal import sort_topologically
from sepset.inference.gate_decomposition import build_link_tables
from sepset.inference.simulation.steps import (
    Batch,
    DensityStep,
    DiscreteStep,
    ExpressionStep,
    RangeLikelihoodStep,
    RejectionStep,
    SolutionStep,
    Step,
    TruncationStep,
)
from sepset.model.base_node import BaseNode
from sepset.model.cpds.k_out_of_n import KOutOfN
from sepset.model.cpds.noisy import NoisyGate
from sepset.model.equation_node import EquationNode
from sepset.model.expressions.conditional import ValueKind, classify_value, is_invertible, is_solvable
from sepset.model.expressions.distributions import DISTRIBUTIONS, is_random
from sepset.model.expressions.evaluation import fold_constants, list_branches
from sepset.model.expressions.parser import MAX_NESTING_DEPTH, MAX_TOKEN_COUNT
from sepset.model.expressions.syntax import (
    Call,
    Expression,
    Number,
    Variable,
    iterate_subexpressions,
    list_variables,
    transform_expression,
)
from sepset.model.gaussian_node import GaussianNode
from sepset.model.logistic_node import LogisticNode
from sepset.model.node import Node
from sepset.model.regression_expressions import build_gaussian_expression
from sepset.model.value_range import Finding, Range


class SimulationProgram:
    """The steps of one independent part of a network, in topological order.

    Attributes:
        constants: The known values that the steps read.
        evidence_steps: The steps with findings, and their ancestors.
        forward_steps: The other steps, which are simulated given those.
        unsolved_steps: The observations whose density is unknown, so that only an atom can explain them.
    """

    def __init__(self, steps: Sequence[Step], constants: Mapping[str, float]) -> None:
        self.constants = {
            name: constants[name] for step in steps for name in step.inputs if name in constants
        }
        required = {step.name for step in steps if step.has_finding}
        for step in reversed(steps):
            if step.name in required:
                required.update(step.inputs)
        self.evidence_steps = [step for step in steps if step.name in required]
        self.forward_steps = [step for step in steps if step.name not in required]
        self.unsolved_steps = [step for step in steps if isinstance(step, DensityStep) and step.atoms_only]
        self.variables = [step.name for step in steps]

    @cached_property
    def noise_keys(self) -> list[int]:
        """The random choices of `evidence_steps`, in the order of the noise's coordinates."""
        return [key for step in self.evidence_steps for key in step.noise_keys]

    def simulate_prior(self, row_count: int, generator: np.random.Generator) -> Batch:
        """Run `evidence_steps` on independent draws: likelihood weighting."""
        batch = Batch(row_count, generator, self.constants)
        for step in self.evidence_steps:
            step.run(batch)
        return batch

    def simulate_noise(self, noise: Array) -> Batch:
        """Run `evidence_steps` on `noise[coordinate, row]`. An undefined value is an infinite violation."""
        batch = Batch(noise.shape[1], dict(zip(self.noise_keys, noise, strict=True)), self.constants)
        with np.errstate(all="ignore"):
            for step in self.evidence_steps:
                step.run(batch)
            is_undefined = batch.scope.is_undefined | ~np.isfinite(batch.log_weights + batch.violations)
        batch.violations = np.where(is_undefined, np.inf, batch.violations)
        batch.log_weights = np.where(is_undefined, 0.0, batch.log_weights)
        return batch

    def simulate_forward(
        self, values: Mapping[str, Array], row_count: int, generator: np.random.Generator
    ) -> dict[str, Array]:
        """Return `values` of the `evidence_steps`, extended by a draw of the `forward_steps`."""
        batch = Batch(row_count, generator, self.constants)
        batch.values.update(values)
        for step in self.forward_steps:
            step.run(batch)
        return batch.values


def compile_programs(
    nodes: Sequence[BaseNode],
    targets: Collection[str],
    findings: Mapping[str, Finding],
    *,
    joint: bool = False,
) -> tuple[list[SimulationProgram], dict[str, float]]:
    """Return the programs for `targets` under `findings` and the nodes' bounds, and every known value.

    `nodes` is in topological order. If `joint`, all unknown targets are in one program.
    """
    relevant = {*targets, *findings, *(node.name for node in nodes if getattr(node, "bounds", None))}
    needed = set(targets)
    for node in reversed(nodes):
        if node.name in relevant:
            relevant.update(node.parents)
            needed.update(node.parents)
    compiler = _StepCompiler({node.name: node for node in nodes})
    for node in nodes:
        if node.name in relevant:
            compiler.add_node(node, findings.get(node.name), node.name in needed)
    parts = _split_steps(compiler.sort_steps(), compiler.constants, targets if joint else ())
    return [SimulationProgram(steps, compiler.constants) for steps in parts], compiler.constants


def _split_steps(
    steps: Sequence[Step], constants: Collection[str], linked: Collection[str]
) -> list[list[Step]]:
    """Group `steps` into connected components. Merge those with no finding, and those with no noise."""
    parents = {step.name: step.name for step in steps}  # a union-find forest

    def find_root(name: str) -> str:
        while parents[name] != name:
            parents[name] = parents[parents[name]]
            name = parents[name]
        return name

    links = [(name, step.name) for step in steps for name in step.inputs if name not in constants]
    for first, second in [*links, *pairwise(name for name in linked if name not in constants)]:
        parents[find_root(first)] = find_root(second)
    weighted = {find_root(step.name) for step in steps if step.has_finding}
    random = {find_root(step.name) for step in steps if weighted and step.noise_keys}
    parts: dict[str | bool, list[Step]] = {}
    for step in steps:
        root = find_root(step.name)
        is_separate = root in weighted and root in random
        parts.setdefault(root if is_separate else root in weighted, []).append(step)
    return list(parts.values())


class _StepCompiler:
    """Builds the steps of nodes, which must be added in topological order."""

    def __init__(self, nodes: Mapping[str, BaseNode]) -> None:
        self.constants: dict[str, float] = {}
        self._nodes = nodes
        self._steps: dict[str, Step] = {}
        self._kinds: dict[str, ValueKind] = {}  # of the unknown continuous variables
        self._is_sorted = True

    def sort_steps(self) -> list[Step]:
        if self._is_sorted:
            return list(self._steps.values())
        parents = {name: set(step.inputs) - self.constants.keys() for name, step in self._steps.items()}
        order = sort_topologically({name: sorted(names) for name, names in parents.items()})
        return [self._steps[name] for name in order]

    def add_node(self, node: BaseNode, finding: Finding | None, is_needed: bool) -> None:
        """Add the steps of `node`. `is_needed` is whether it is a target or a parent."""
        if isinstance(node, Node | LogisticNode):
            assert not isinstance(finding, float | Range)
            self._add_discrete_node(node, finding)
        elif isinstance(node, EquationNode):
            assert not isinstance(finding, np.ndarray)
            tree = transform_expression(node._bound_tree, self._index_branches)
            step = ExpressionStep(node.name, fold_constants(tree, self.constants), node.expression)
            self._add_continuous_step(step, finding, node.bounds, is_needed)
        elif isinstance(node, GaussianNode):
            assert not isinstance(finding, np.ndarray)
            step = ExpressionStep(
                node.name, fold_constants(build_gaussian_expression(node), self.constants), ""
            )
            self._add_continuous_step(step, finding, None, is_needed)
        else:
            raise ModelError(f"Node {node.name!r} is a {type(node).__name__}, which cannot be sampled.")

    # Discrete nodes

    def _add_discrete_node(self, node: Node | LogisticNode, finding: int | Array | None) -> None:
        if isinstance(node, LogisticNode):
            step = DiscreteStep(node.name, node.parents, node)
        else:
            *links, step = self._decompose_table(node)
            self._steps |= {link.name: link for link in links}
        if finding is not None:
            step.likelihood = (
                finding if isinstance(finding, np.ndarray) else np.eye(1, len(node.states), finding)[0]
            )
        if step.observed_state is not None:
            self.constants[node.name] = step.observed_state
        elif (
            finding is None
            and isinstance(node, Node)
            and not node.parents
            and np.count_nonzero(node.table) == 1
        ):
            self.constants[node.name] = int(node.table.argmax())
            return
        self._steps[node.name] = step

    def _decompose_table(self, node: Node) -> Iterator[DiscreteStep]:
        """Yield the step of a table, or the chain of a gate: see `gate_decomposition`."""
        parents = [self._add_bin_index(self._nodes[parent]) for parent in node.parents]
        states = {parent: self._nodes[parent]._discrete_view.states for parent in node.parents}
        if isinstance(node.gate, NoisyGate):
            tables = build_link_tables(
                node.gate._get_levels(node.states, states), [*map(len, states.values())]
            )
        elif isinstance(node.gate, KOutOfN):
            tables = node.gate._build_link_tables(states)
        else:
            yield DiscreteStep(node.name, parents, node.table)
            return
        links = [*(f"{node.name}\0link {index}" for index in range(len(parents))), node.name]
        for index, (link, table) in enumerate(zip(links, tables, strict=True)):
            yield DiscreteStep(link, [parents[index - 1], links[index - 1]] if index else [], table)

    def _add_bin_index(self, parent: BaseNode) -> str:
        """Return the name of the variable that holds the state or the bin index of `parent`."""
        if not isinstance(parent, EquationNode):
            return parent.name
        name = f"{parent.name}\0bin"
        comparisons = tuple(Call(">", (Variable(parent.name), Number(edge))) for edge in parent.bins)
        step = ExpressionStep(name, fold_constants(Call("+", comparisons), self.constants), "")
        self._add_continuous_step(step, None, None, True)
        return name

    # Continuous nodes

    def _index_branches(self, term: Expression) -> Expression:
        """Rewrite `Choose` or `Switch` of a discrete variable to have one branch for each state."""
        if not (isinstance(term, Call) and term.function in ("Choose", "Switch")):
            return term
        subject, branches = term.arguments[0], list_branches(term)
        keys = term.arguments[1:-1:2] if term.function == "Switch" else map(Number, range(len(branches) - 1))
        indices = {key: index for index, key in reversed(list(enumerate(keys)))}
        if not (isinstance(subject, Variable) and all(isinstance(key, Number) for key in indices)):
            return term
        state_count = len(self._nodes[subject.name].states)
        by_state = [branches[indices.get(Number(state), -1)] for state in range(state_count)]
        # Copies of a default that is a call would multiply the size of nested expressions.
        has_copies = isinstance(branches[-1], Call) and sum(branch is branches[-1] for branch in by_state) > 1
        return Call("[]", (subject, *by_state), term.position) if state_count and not has_copies else term

    def _add_continuous_step(
        self,
        step: ExpressionStep,
        finding: float | Range | None,
        bounds: Sequence[float] | None,
        is_needed: bool,
    ) -> None:
        name, expression, source = step.name, step.expression, step.source
        low, high = bounds or (-math.inf, math.inf)
        if finding is not None:
            observed = finding if isinstance(finding, Range) else Range(finding, finding)
            low, high = max(low, observed.low), min(high, observed.high)
        if low > high:  # the finding is outside the bounds, so no row can satisfy it
            self._steps[name] = DensityStep(name, Number(0.0), source, 1.0)
            self.constants[name] = low
        elif low == high:
            self._add_observation(DensityStep(name, expression, source, low))
        elif (
            isinstance(expression, Number)
            and math.isfinite(expression.value)
            and low <= expression.value <= high
        ):
            self.constants[name] = expression.value
        else:
            self._kinds[name] = classify_value(expression, self._kinds)
            if (low, high) == (-math.inf, math.inf):
                self._steps[name] = step
            elif not is_needed and is_random(expression) and is_invertible(expression):
                self._steps[name] = RangeLikelihoodStep(name, expression, source, low, high)
            elif _is_continuous_term(expression):
                self._steps[name] = TruncationStep(name, expression, source, low, high)
            else:
                self._steps[name] = RejectionStep(name, expression, source, low, high)

    def _add_observation(self, step: DensityStep) -> None:
        self.constants[step.name] = step.value
        kind = classify_value(step.expression, self._kinds)
        if ValueKind.INHERITED_DENSITY in kind and self._solve_extremum(step):
            return
        if not is_invertible(step.expression):
            # The value is drawn and compared, as an anonymous variable.
            drawn = ExpressionStep(f"{step.name}\0draw", step.expression, step.source)
            self._steps[drawn.name] = drawn
            step = replace(step, expression=Variable(drawn.name), atoms_only=kind != ValueKind.ATOM)
        elif ValueKind.INHERITED_DENSITY in kind:
            if self._solve_for_ancestor(step):
                return
            step = replace(step, atoms_only=True)
        self._steps[step.name] = step

    def _solve_extremum(self, step: DensityStep) -> bool:
        """Express an observed `Min` or `Max` of continuous operands as a sum over the one that attains it.

        Each row selects one operand and solves it for the observed value. The others are drawn, and the row
        is rejected if they change the result. Return whether every operand can be solved.
        """
        expression, value = self._inline_functions(step.expression), Number(step.value)
        operands = _list_extremum_operands(expression)
        # A variable that occurs twice is one operand, but equal random terms are independent draws.
        keys = [id(term) if is_random(term) else term for term in operands]
        variable_operands = {
            key: term for key, term in zip(keys, operands, strict=True) if not isinstance(term, Number)
        }
        if len(variable_operands) < 2 or value in operands:  # the latter is an atom
            return False
        previous_steps, selector = dict(self._steps), f"{step.name}\0operand"
        weights = np.ones(len(variable_operands))
        self._steps[selector] = DiscreteStep(selector, [], weights, weights)
        replacements = {}
        for index, (key, term) in enumerate(variable_operands.items()):
            operand = term
            if is_random(term):
                operand = Variable(f"{selector} {index}")
                self._add_continuous_step(ExpressionStep(operand.name, term, step.source), None, None, True)
            is_selected = Call("=", (Variable(selector), Number(float(index))))
            equation = replace(step, expression=Call("If", (is_selected, operand, value)))
            has_atoms = ValueKind.ATOM in classify_value(operand, self._kinds)
            if has_atoms or not self._solve_for_ancestor(equation):
                self._steps = previous_steps
                return False
            replacements[key] = Call("If", (is_selected, value, operand))
        result = _replace_extremum_operands(expression, iter([replacements.get(key, key) for key in keys]))
        name = f"{selector} result"
        self._steps[name] = RejectionStep(name, result, step.source, step.value, step.value)
        return True

    def _solve_for_ancestor(self, step: DensityStep) -> bool:
        """Express the observation `step` as the density of an ancestor. Return whether that is possible."""
        expression = self._inline_functions(step.expression)
        names = list_variables(expression)
        ancestors = self._find_ancestors(names)
        for name in reversed(names):
            pivot = self._steps[name]
            if (
                isinstance(pivot, ExpressionStep)
                and not isinstance(pivot, SolutionStep)
                and name not in ancestors
                and self._kinds[name] == ValueKind.DENSITY
                and is_invertible(pivot.expression)
                and is_solvable(expression, name, self._kinds)
            ):
                equation = replace(step, expression=expression)
                bounds = (
                    (pivot.low, pivot.high) if isinstance(pivot, RejectionStep) else (-math.inf, math.inf)
                )
                has_atoms = ValueKind.ATOM in classify_value(expression, self._kinds)
                self._steps[name] = SolutionStep(
                    name, pivot.expression, pivot.source, *bounds, equation, has_atoms
                )
                self._is_sorted = False
                return True
        return False

    def _inline_functions(self, expression: Expression) -> Expression:
        """Replace each deterministic continuous variable by its expression, within the size limits."""

        def inline_variable(term: Expression) -> Expression:
            step = self._steps.get(term.name) if isinstance(term, Variable) else None
            if type(step) is ExpressionStep and not is_random(step.expression):
                return step.expression if ValueKind.INHERITED_DENSITY in self._kinds[step.name] else term
            return term

        for _ in range(MAX_NESTING_DEPTH):
            inlined = transform_expression(expression, inline_variable)
            too_large = sum(1 for _ in iterate_subexpressions(inlined)) > MAX_TOKEN_COUNT
            if too_large or _measure_depth(inlined) > MAX_NESTING_DEPTH or inlined == expression:
                break
            expression = inlined
        return expression

    def _find_ancestors(self, names: Collection[str]) -> set[str]:
        """Return the unknown variables that the steps of `names` read, directly or not."""
        ancestors: set[str] = set()
        stack = list(names)
        while stack:
            parents = set(self._steps[stack.pop()].inputs) - self.constants.keys() - ancestors
            ancestors |= parents
            stack += parents
        return ancestors


def _list_extremum_operands(expression: Expression) -> list[Expression]:
    """Return the operands of nested calls of `Min` and `Max`, from left to right."""
    if isinstance(expression, Call) and expression.function in ("Min", "Max"):
        return [operand for argument in expression.arguments for operand in _list_extremum_operands(argument)]
    return [expression]


def _replace_extremum_operands(expression: Expression, operands: Iterator[Any]) -> Any:
    """Return `expression` with `operands` in place of those that `_list_extremum_operands` returns."""
    if isinstance(expression, Call) and expression.function in ("Min", "Max"):
        arguments = [_replace_extremum_operands(argument, operands) for argument in expression.arguments]
        return replace(expression, arguments=tuple(arguments))
    return next(operands)


def _measure_depth(expression: Expression) -> int:
    return (
        1 + max(map(_measure_depth, expression.arguments), default=0) if isinstance(expression, Call) else 0
    )


def _is_continuous_term(expression: Expression) -> bool:
    distribution = DISTRIBUTIONS.get(expression.function) if isinstance(expression, Call) else None
    return distribution is not None and not distribution.is_discrete
