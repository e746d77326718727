"""The Bayesian network and its queries.

Each method delegates to the network's `InferenceSession`, or to the module for its kind of query, which it
imports on first use to keep start-up fast.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self, cast

import sepset as ss
from sepset._utils.lazy_imports import pd
from sepset._utils.notebook_display import NotebookDisplayable
from sepset._utils.random_state import Seed
from sepset.errors import ModelError
from sepset.graph import Dag
from sepset.inference.query import to_log_probability
from sepset.model.base_node import BaseNode
from sepset.model.factor import Factor
from sepset.model.node import Node, TableLike
from sepset.network.definition import NetworkDefinition
from sepset.network.evidence import Evidence
from sepset.network.explanation import find_explanation
from sepset.network.options import (
    AUTO,
    ExactMethod,
    ImpossiblePolicy,
    InferenceMethod,
    QueryName,
    UnknownPolicy,
)
from sepset.network.session import InferenceSession
from sepset.results import Distribution, Explanation, Marginals


class Network[NodeType: BaseNode = Node](NetworkDefinition[NodeType], NotebookDisplayable):
    """A Bayesian network: a directed acyclic graph with a conditional distribution at each node.

    A network is immutable, so every edit returns a new one, and threads may share it. `net[name]` is a
    `Node`, and `len`, `in` and iteration apply to the variable names. Each argument is also an attribute,
    and `variables` holds the names in order.

    Every query takes `evidence`, a dict that maps each observed variable to one of:

    - a state, or a number if the variable has bins;
    - a number, if the variable is continuous;
    - a set of states, meaning "one of these", or a `Range` of numbers;
    - a `Likelihood`, for soft evidence;
    - None or NaN, which leaves it unobserved.

    Queries are exact unless `method` selects an approximate algorithm: see `query`.

    Args:
        nodes: The nodes, in any order. `variables` preserves it.
        name: The network's name.
        description: Free text.
        cases: Named sets of evidence, each of which maps variables to states. They are only stored: pass
            `net.cases[name]` as evidence to apply one.
        report: How it was learned. Equality ignores it, and an edit that changes a distribution removes it.
        discretization: The convergence of the `discretize` call that made it. It is treated as `report` is.

    Raises:
        ModelError: If a name is repeated, a parent is unknown, a table does not match its parents' states,
            or the arcs form a cycle.

    Example:
        >>> net = ss.Network([
        ...     ss.Node("Flu", ["no", "yes"], [0.9, 0.1]),
        ...     ss.Node("Cough", ["no", "yes"], [[0.9, 0.1], [0.1, 0.9]], parents=["Flu"]),
        ... ])
        >>> round(net.query("Flu", {"Cough": "yes"})["yes"], 6)
        0.5
    """

    @classmethod
    def from_joint(cls, dag: Dag, joint: Factor) -> Network:
        """Factorize a joint distribution over a graph.

        Args:
            dag: The graph, which must be an I-map of `joint`: the distribution must have every independence
                that the graph implies.
            joint: The joint distribution of the graph's variables.

        Returns:
            The network with the graph `dag` and the distribution `joint`.

        Raises:
            ModelError: If the variables differ, or `dag` is not an I-map of `joint`.

        Example:
            >>> joint = ss.Factor({"A": [0, 1], "B": [0, 1]}, [[0.4, 0.1], [0.1, 0.4]])
            >>> ss.Network.from_joint(ss.Dag([("A", "B")]), joint)["B"].table
            array([[0.8, 0.2],
                   [0.2, 0.8]])
        """
        from sepset.model.independence import factorize

        return Network(factorize(dag, joint))

    def discretize(
        self, evidence: Evidence | None = None, *, max_bins: int = 256, tolerance: float = 0.02
    ) -> Network:
        """Approximate the network by a discrete one, with bins that are refined where the probability lies.

        Each continuous variable gets `bins`, so numbers and `Range` remain valid evidence. A value of
        positive probability gets a state of its own. A large expression is split among auxiliary variables,
        such as "Sum[part 1]". The result is deterministic, and its `discretization` estimates its error.

        Args:
            evidence: The findings to refine the bins for. They are not entered: pass them to each query too.
            max_bins: The maximum number of bins of a variable, apart from those that evidence, thresholds and
                atoms require. A variable gets fewer if tables or inference would be too large.
            tolerance: The estimated error that counts as converged, in standard deviations of a variable
                with bins, and as a probability for any other.

        Returns:
            The discrete network, or this network if it is already discrete. A `SepsetWarning` is issued if
            the bins did not converge.

        Raises:
            EvidenceError: If the evidence is invalid or impossible.
            ModelError: If an equation is undefined, or has `bounds` that depend on its parents.
            TooLarge: If the network is too densely connected, even for 8 bins of each variable.

        Example:
            >>> net = ss.Network([ss.GaussianNode("X"), ss.EquationNode("Y", "X^3 + Normal(0, 0.5)")])
            >>> discrete = net.discretize({"Y": 27}, max_bins=64)
            >>> round(discrete.log_probability({"X": ss.Range(2, None)}))
            -4
        """
        from sepset.network.discretization.refinement import discretize_network

        return discretize_network(self, evidence, max_bins, tolerance)

    def with_table(self, variable: str, table: TableLike) -> Self:
        """Return a copy with a new conditional distribution for one variable.

        Args:
            variable: The variable to change. It keeps its annotations, and loses its `counts`.
            table: A table or a gate, in any form that `Node` accepts.

        Returns:
            The new network.

        Raises:
            ModelError: If the variable is unknown, or `table` does not match its states and parents.

        Example:
            >>> ss.example("student").with_table("Difficulty", [0.5, 0.5]).query("Difficulty")["hard"]
            0.5
        """
        node = self[variable]
        if not isinstance(node, Node):
            raise ModelError(f"{variable!r} has no table. Pass a new {type(node).__name__} to with_nodes.")
        return self.with_nodes(self[variable].replace(table=table))

    @cached_property
    def is_discrete(self) -> bool:
        """Whether every node is a `Node`. If not, the analyses of tables need `discretize` first."""
        return all([isinstance(node, Node) for node in self.nodes])  # noqa: C419 (faster than a generator)

    def _require_discrete(self, feature: str) -> Network:
        """Return this network, or raise `ModelError` if it is not discrete. `feature` starts the message."""
        if not self.is_discrete:
            node = next(node for node in self.nodes if not isinstance(node, Node))
            raise ModelError(
                f"{feature} needs a discrete network, but {node.name!r} is of the type "
                f"{type(node).__name__}. Convert the network with Network.discretize."
            )
        return cast("Network", self)

    @cached_property
    def _session(self) -> InferenceSession:
        return InferenceSession(self._require_discrete("This call"))

    @cached_property
    def _hybrid_session(self) -> Any:
        """The `HybridSession`, which answers the queries of a network that is not discrete."""
        from sepset.network.equation_session import create_hybrid_session

        return create_hybrid_session(self)

    @property
    def _batch_session(self) -> Any:
        """The session that answers queries on a data table."""
        return self._session if self.is_discrete else self._hybrid_session

    def query(
        self,
        variables: str | Iterable[str],
        evidence: Evidence | None = None,
        *,
        method: InferenceMethod = AUTO,
        order: Sequence[str] | None = None,
        memory_limit: float | None = None,
        seconds: float | None = None,
        samples: int | None = None,
        seed: Seed = None,
    ) -> Distribution:
        """Compute the posterior distribution of one variable, or the joint posterior of several.

        Args:
            variables: A variable's name, or several names in the order of the result's axes.
            evidence: For each observed variable, a state, a set of states or a `Likelihood`.
            method: The algorithm.

                - "auto" selects the fastest exact one.
                - "elimination" (variable elimination) and "junction-tree" force an exact one.
                - "sample" (importance sampling) is the best general choice for an estimate.
                - "likelihood-weighting", "gibbs" and "loopy" (loopy belief propagation) also estimate.
            order: The elimination order for an exact method. By default, a good one is searched for.
            memory_limit: The maximum working memory in bytes; by default, half of the free memory. An exact
                query that needs more uses cutset conditioning, which takes longer.
            seconds: For "auto", a time limit that includes planning. By default, only cutset conditioning is
                limited, to an estimated 300. For a sampler, the time to sample, 1 by default. For "loopy", a
                time limit.
            samples: For a sampler, the number of samples, instead of `seconds`.
            seed: For a sampler, an integer or a NumPy generator. With `samples`, the result is reproducible.

        Returns:
            A `Distribution`. An approximate method returns an `EstimatedDistribution`, which reports its
            error in `stderr`, `ess` and `interval`. A continuous variable has a `ContinuousDistribution`,
            and several variables that include a continuous one have a `ContinuousJoint`.

        Raises:
            EvidenceError: If a variable or a state is unknown, or an option does not apply to `method`.
            ImpossibleEvidence: If the evidence has probability zero.
            TooLarge: If the query cannot be answered within `memory_limit` and `seconds`.

        Example:
            >>> net = ss.example("student")
            >>> round(net.query("Intelligence", {"SAT": "high"})["high"], 4)
            0.8727
            >>> net.query(["Grade", "Letter"]).shape
            (3, 2)
        """
        if not self.is_discrete:
            keywords = method, order, memory_limit, seconds, samples, seed
            return cast(
                "Distribution", self._hybrid_session.compute_distribution(variables, evidence, keywords)
            )
        if method != AUTO or seconds is not None or samples is not None or seed is not None:
            from sepset.network import approximate

            if options := approximate.validate_options(method, order, memory_limit, seconds, samples, seed):
                return approximate.estimate_distribution(self._session, variables, evidence, options)
        return self._session.compute_distribution(variables, evidence, method, order, memory_limit, seconds)

    def marginals(
        self,
        evidence: Evidence | None = None,
        *,
        variables: str | Iterable[str] | None = None,
        method: InferenceMethod = AUTO,
        order: Sequence[str] | None = None,
        memory_limit: float | None = None,
        seconds: float | None = None,
        samples: int | None = None,
        seed: Seed = None,
    ) -> Marginals:
        """Compute the posterior marginal of every variable, much faster than by one query for each.

        Args:
            evidence: For each observed variable, a state, a set of states or a `Likelihood`.
            variables: The variables to include; by default, all.
            method: The exact or approximate algorithm, as in `query`.
            order: The elimination order for an exact method.
            memory_limit: The maximum working memory in bytes; by default, half of the free memory.
            seconds: The time limit, or a sampler's time to sample, as in `query`.
            samples: For a sampler, the number of samples, instead of `seconds`.
            seed: For a sampler, an integer or a NumPy generator.

        Returns:
            A mapping from variable to `Distribution`, in the network's order. An approximate method returns
            `EstimatedMarginals`. A continuous variable maps to a `ContinuousDistribution`.

        Raises:
            EvidenceError: If a variable or a state is unknown, or an option does not apply to `method`.
            ImpossibleEvidence: If the evidence has probability zero.
            TooLarge: If the query cannot be answered within `memory_limit` and `seconds`.

        Example:
            >>> marginals = ss.example("student").marginals({"SAT": "high"})
            >>> round(marginals["Intelligence"]["high"], 4)
            0.8727
        """
        if not self.is_discrete:
            keywords = method, order, memory_limit, seconds, samples, seed
            return cast("Marginals", self._hybrid_session.compute_marginals(variables, evidence, keywords))
        if method != AUTO or seconds is not None or samples is not None or seed is not None:
            from sepset.network import approximate

            if options := approximate.validate_options(method, order, memory_limit, seconds, samples, seed):
                return approximate.estimate_marginals(self._session, variables, evidence, options)
        return self._session.compute_marginals(variables, evidence, method, order, memory_limit, seconds)

    def compare_scenarios(
        self,
        targets: str | Iterable[str],
        scenarios: Mapping[Any, Evidence] | Sequence[Evidence] | pd.DataFrame | None = None,
        *,
        by: str | Iterable[str] = (),
        evidence: Evidence | None = None,
        method: InferenceMethod = AUTO,
        memory_limit: float | None = None,
        samples: int | None = None,
        seed: Seed = None,
    ) -> pd.DataFrame:
        """Tabulate the posteriors of some variables across named cases or subgroups.

        Args:
            targets: The name of one variable, or the names of several.
            scenarios: Evidence by name, a list of evidence, or a pandas frame with a row for each scenario.
                Without `by`, the default is `cases`.
            by: Discrete variables. Each scenario gets a row for each possible combination of their states.
            evidence: Findings that all scenarios share, unless a scenario has its own for the variable.
            method: The exact or approximate algorithm, as in `query`.
            memory_limit: The maximum working memory in bytes; by default, half of the free memory.
            samples: For a sampler, the number of samples for each row.
            seed: For a sampler, an integer or a NumPy generator.

        Returns:
            A frame with a row for each scenario or subgroup, and a column for each (variable, state). A
            continuous target has "mean" and "std" in place of states. `attrs["estimated"]` lists the targets
            whose posterior is an estimate in some row.

        Raises:
            EvidenceError: If a variable or a state is unknown, or there is nothing to compare.
            ImpossibleEvidence: If a scenario has probability zero. The message names it.
            TooLarge: If there are over 100,000 rows, or a query exceeds its limits.

        Example:
            >>> table = ss.example("student").compare_scenarios("SAT", by="Intelligence")
            >>> table["SAT", "high"].to_dict()
            {'low': 0.05, 'high': 0.8}
        """
        from sepset.network.scenarios import compare_scenarios

        options = {"method": method, "memory_limit": memory_limit, "samples": samples, "seed": seed}
        return compare_scenarios(self, targets, scenarios, by, evidence, options)

    def probability(
        self,
        evidence: Evidence | None = None,
        *,
        method: InferenceMethod = AUTO,
        order: Sequence[str] | None = None,
        memory_limit: float | None = None,
        seconds: float | None = None,
        samples: int | None = None,
        seed: Seed = None,
    ) -> float:
        """Compute the probability of the evidence, or its density if it has values of continuous variables.

        Args:
            evidence: For each observed variable, a state, a set of states or a `Likelihood`.
            method: An exact algorithm as in `query`, or "sample" or "likelihood-weighting" for an estimate.
            order: The elimination order for an exact method.
            memory_limit: The maximum working memory in bytes; by default, half of the free memory.
            seconds: The time limit, or a sampler's time to sample, as in `query`.
            samples: For a sampler, the number of samples, instead of `seconds`.
            seed: For a sampler, an integer or a NumPy generator.

        Returns:
            The probability, as an `EstimatedNumber` for a sampler. It is 0 for impossible evidence, and
            underflows to 0 below about 1e-323: use `log_probability` for such evidence.

        Raises:
            EvidenceError: If a variable or a state is unknown, or an option does not apply to `method`.
            TooLarge: If the query cannot be answered within `memory_limit` and `seconds`.

        Example:
            >>> round(ss.example("student").probability({"SAT": "high"}), 6)
            0.275
        """
        if not self.is_discrete:
            keywords = method, order, memory_limit, seconds, samples, seed
            return cast("float", self._hybrid_session.compute_probability(evidence, keywords))
        if method != AUTO or seconds is not None or samples is not None or seed is not None:
            from sepset.network import approximate

            if options := approximate.validate_options(method, order, memory_limit, seconds, samples, seed):
                return approximate.estimate_log_probability(self._session, evidence, options).exp()
        return math.ldexp(
            *self._session.compute_evidence_probability(evidence, method, order, memory_limit, seconds)
        )

    def log_probability(
        self,
        evidence: Evidence | None = None,
        *,
        method: InferenceMethod = AUTO,
        order: Sequence[str] | None = None,
        memory_limit: float | None = None,
        seconds: float | None = None,
        samples: int | None = None,
        seed: Seed = None,
    ) -> float:
        """Compute the natural logarithm of the probability or density of the evidence, without underflow.

        Args:
            evidence: For each observed variable, a state, a set of states or a `Likelihood`.
            method: An exact algorithm as in `query`, or "sample" or "likelihood-weighting" for an estimate.
            order: The elimination order for an exact method.
            memory_limit: The maximum working memory in bytes; by default, half of the free memory.
            seconds: The time limit, or a sampler's time to sample, as in `query`.
            samples: For a sampler, the number of samples, instead of `seconds`.
            seed: For a sampler, an integer or a NumPy generator.

        Returns:
            The logarithm, as an `EstimatedNumber` for a sampler. It is -inf only for impossible evidence.

        Raises:
            EvidenceError: If a variable or a state is unknown, or an option does not apply to `method`.
            TooLarge: If the query cannot be answered within `memory_limit` and `seconds`.

        Example:
            >>> round(ss.example("student").log_probability({"SAT": "high"}), 4)
            -1.291
        """
        if not self.is_discrete:
            keywords = method, order, memory_limit, seconds, samples, seed
            return cast("float", self._hybrid_session.compute_log_probability(evidence, keywords))
        if method != AUTO or seconds is not None or samples is not None or seed is not None:
            from sepset.network import approximate

            if options := approximate.validate_options(method, order, memory_limit, seconds, samples, seed):
                return approximate.estimate_log_probability(self._session, evidence, options)
        return to_log_probability(
            *self._session.compute_evidence_probability(evidence, method, order, memory_limit, seconds)
        )

    def probability_bounds(
        self, evidence: Evidence | None = None, *, memory_limit: float | None = None
    ) -> ss.ProbabilityBounds:
        """Compute guaranteed bounds on the probability of the evidence, however dense the network is.

        Args:
            evidence: For each observed variable, a state, a set of states or a `Likelihood`.
            memory_limit: The maximum working memory in bytes. More memory gives tighter bounds. By default,
                32 MB are used if the exact probability is too expensive.

        Returns:
            The bounds, which are equal if exact inference is feasible.

        Raises:
            EvidenceError: If a variable or a state is unknown.

        Example:
            >>> bounds = ss.example("student").probability_bounds({"SAT": "high"})
            >>> round(bounds.lower, 6), bounds.exact
            (0.275, True)
        """
        from sepset.network.probability_bounds import compute_probability_bounds

        return compute_probability_bounds(
            self._require_discrete("probability_bounds")._session, evidence, memory_limit
        )

    def mpe(
        self,
        evidence: Evidence | None = None,
        *,
        method: ExactMethod = AUTO,
        order: Sequence[str] | None = None,
        memory_limit: float | None = None,
        seconds: float | None = None,
    ) -> Explanation:
        """Find the most probable explanation (MPE): the most probable joint state of all variables.

        It uses max-product variable elimination, or branch and bound if elimination is too expensive.

        Args:
            evidence: For each observed variable, a state, a set of states or a `Likelihood`.
            method: "auto", or "elimination" or "junction-tree" to force elimination.
            order: The elimination order. It also forces elimination.
            memory_limit: The maximum working memory in bytes; by default, half of the free memory.
            seconds: A time limit, after which the best assignment found is returned: check its `exact` and
                `upper_bound`. It cannot be combined with `method` or `order`.

        Returns:
            The assignment, including the observed variables, and its posterior probability.

        Raises:
            EvidenceError: If a variable or a state is unknown, or the options conflict.
            ImpossibleEvidence: If the evidence has probability zero.
            TooLarge: If `seconds` is None and the search cannot prove an assignment optimal in 10 seconds.

        Example:
            >>> ss.example("student").mpe({"SAT": "high"}).assignment["Intelligence"]
            'high'
        """
        if not self.is_discrete:
            self._require_discrete("mpe")
        return find_explanation(self._session, None, evidence, method, order, memory_limit, seconds)

    def map(
        self,
        variables: str | Iterable[str],
        evidence: Evidence | None = None,
        *,
        method: ExactMethod = AUTO,
        order: Sequence[str] | None = None,
        memory_limit: float | None = None,
        seconds: float | None = None,
    ) -> Explanation:
        """Find the most probable joint state of some variables, with the others summed out (marginal MAP).

        The result may differ from the states of these variables in `mpe`.

        Args:
            variables: The name of one variable, or the names of several.
            evidence: For each observed variable, a state, a set of states or a `Likelihood`.
            method: "auto", or "elimination" or "junction-tree" to force elimination.
            order: The elimination order. It also forces elimination.
            memory_limit: The maximum working memory in bytes; by default, half of the free memory.
            seconds: A time limit, after which the best assignment found is returned, as in `mpe`.

        Returns:
            The assignment of `variables`, and its posterior probability.

        Raises:
            EvidenceError: If a variable or a state is unknown, or the options conflict.
            ImpossibleEvidence: If the evidence has probability zero.
            TooLarge: If `seconds` is None and the search cannot prove an assignment optimal in 10 seconds.

        Example:
            >>> ss.example("student").map(["Intelligence", "Letter"], {"SAT": "high"}).assignment
            {'Intelligence': 'high', 'Letter': 'strong'}
        """
        targets = self._require_discrete("map")._session.build_query(variables).query.targets
        return find_explanation(self._session, targets, evidence, method, order, memory_limit, seconds)

    def explanations(
        self,
        k: int,
        evidence: Evidence | None = None,
        variables: str | Iterable[str] | None = None,
        *,
        memory_limit: float | None = None,
        seconds: float | None = None,
    ) -> ss.Explanations:
        """Find the `k` most probable assignments (k-best MPE, or k-best marginal MAP).

        Args:
            k: The number of assignments.
            evidence: For each observed variable, a state, a set of states or a `Likelihood`.
            variables: The variables to assign, with the others summed out; by default, all.
            memory_limit: The maximum working memory in bytes.
            seconds: A time limit, after which the best assignments found are returned, as in `mpe`.

        Returns:
            The assignments, most probable first. There are fewer than `k` if fewer are possible.

        Raises:
            EvidenceError: If a variable or a state is unknown, or `k` is not a positive integer.
            ImpossibleEvidence: If the evidence has probability zero.
            TooLarge: If the result would hold more than 10 million states, or if `seconds` is None and the
                search does not finish in 10 seconds.

        Example:
            >>> best = ss.example("student").explanations(2, {"SAT": "high"}, "Intelligence")
            >>> [explanation.assignment for explanation in best]
            [{'Intelligence': 'high'}, {'Intelligence': 'low'}]
        """
        from sepset.network.explanation_search import find_top_explanations

        return find_top_explanations(
            self._require_discrete("explanations")._session, k, evidence, variables, memory_limit, seconds
        )

    def plan(
        self,
        variables: str | Iterable[str] | None = None,
        evidence: Evidence | None = None,
        *,
        question: QueryName | None = None,
        method: ExactMethod = AUTO,
        order: Sequence[str] | None = None,
        memory_limit: float | None = None,
    ) -> ss.Plan:
        """Describe the elimination steps and the cost of an exact query, without running it.

        Args:
            variables: The targets of "query" or "map".
            evidence: For each observed variable, a state, a set of states or a `Likelihood`.
            question: The method to plan: "query", "marginals", "probability", "mpe" or "map". The default is
                "query" if there are `variables`, and "marginals" otherwise.
            method: "auto", "elimination" or "junction-tree".
            order: The elimination order. By default, a good one is searched for.
            memory_limit: The maximum working memory in bytes; by default, half of the free memory.

        Returns:
            The plan. Its `fits` is False if the query would raise `TooLarge`.

        Raises:
            EvidenceError: If a variable or a state is unknown, `variables` does not match `question`, or
                `order` omits a variable.
            TooLarge: If no elimination order is feasible.

        Example:
            >>> plan = ss.example("student").plan("Letter", order=["Difficulty", "Intelligence", "Grade"])
            >>> plan.pruned, plan.largest_table
            (('SAT',), 6)
        """
        from sepset.network.plan_description import describe_plan

        return describe_plan(
            self._require_discrete("plan")._session,
            question,
            variables,
            evidence,
            method,
            order,
            memory_limit,
        )

    def predict_proba(
        self,
        frame: Any,
        target: str,
        *,
        unknown: UnknownPolicy = "error",
        impossible: ImpossiblePolicy = "error",
        memory_limit: float | None = None,
    ) -> Any:
        """Compute the posterior distribution of `target` for each row of a data table.

        Args:
            frame: A path, or a pandas, Polars, Arrow or Dask frame, with columns named after the variables.
                Empty cells, markers such as NA, and absent columns are unobserved.
            target: The variable to predict. Its own column is ignored.
            unknown: For a value that is not a state, "error" raises and "missing" treats it as unobserved.
            impossible: For a row of probability zero, "error" raises and "mark" gives NaN.
            memory_limit: The maximum working memory in bytes; by default, half of the free memory.

        Returns:
            A frame of the same library as `frame` (pandas for a path), with one column for each state.

        Raises:
            DataError: If no column is a variable, or a value is unknown and `unknown` is "error".
            EvidenceError: If `target` is unknown.
            ImpossibleEvidence: If a row has probability zero and `impossible` is "error".
            TooLarge: If the computation or the result needs too much memory.

        Example:
            >>> net = ss.Network([
            ...     ss.Node("Flu", ["no", "yes"], [0.9, 0.1]),
            ...     ss.Node("Cough", ["no", "yes"], [[0.9, 0.1], [0.1, 0.9]], parents=["Flu"]),
            ... ])
            >>> net.predict_proba(pd.DataFrame({"Cough": ["yes", None]}), "Flu")
                no  yes
            0  0.5  0.5
            1  0.9  0.1
        """
        from sepset.network import prediction

        options = prediction.ScoringOptions(target, unknown, impossible, memory_limit)
        return prediction.score_table(
            self._batch_session, frame, options, prediction.compute_probability_frame
        )

    def predict(
        self,
        frame: Any,
        target: str,
        *,
        unknown: UnknownPolicy = "error",
        impossible: ImpossiblePolicy = "error",
        memory_limit: float | None = None,
    ) -> Any:
        """Find the most probable state of `target`, or its mean if it is continuous, for each row of a table.

        Args:
            frame: A path or a data frame, as in `predict_proba`.
            target: The variable to predict. Its own column is ignored.
            unknown: For a value that is not a state, "error" raises and "missing" treats it as unobserved.
            impossible: For a row of probability zero, "error" raises and "mark" gives null.
            memory_limit: The maximum working memory in bytes; by default, half of the free memory.

        Returns:
            A series of the same library as `frame`, with values of the node's `value_type` if it has one.
            A tie goes to the earlier state.

        Raises:
            DataError: If no column is a variable, or a value is unknown and `unknown` is "error".
            EvidenceError: If `target` is unknown.
            ImpossibleEvidence: If a row has probability zero and `impossible` is "error".
            TooLarge: If the computation or the result needs too much memory.

        Example:
            >>> net = ss.example("student")
            >>> list(net.predict(pd.DataFrame({"SAT": ["low", "high"]}), "Intelligence"))
            ['low', 'high']
        """
        from sepset.network import prediction

        options = prediction.ScoringOptions(target, unknown, impossible, memory_limit)
        return prediction.predict_states(self._batch_session, frame, target, options)

    def predict_mean(
        self,
        frame: Any,
        target: str,
        *,
        unknown: UnknownPolicy = "error",
        impossible: ImpossiblePolicy = "error",
        memory_limit: float | None = None,
    ) -> Any:
        """Compute the posterior mean of a numeric `target` for each row of a data table.

        Args:
            frame: A path or a data frame, as in `predict_proba`.
            target: A variable that is continuous, has bins, or has numbers as states. A bin stands for the
                mean of its training numbers if `report` has that, and otherwise for its midpoint.
            unknown: For a value that is not a state, "error" raises and "missing" treats it as unobserved.
            impossible: For a row of probability zero, "error" raises and "mark" gives NaN.
            memory_limit: The maximum working memory in bytes; by default, half of the free memory.

        Returns:
            A series of floats, of the same library as `frame`.

        Raises:
            DataError: If no column is a variable, or a value is unknown and `unknown` is "error".
            EvidenceError: If `target` is unknown or not numeric, or has an unbounded bin with no known mean.
            ImpossibleEvidence: If a row has probability zero and `impossible` is "error".
            TooLarge: If the computation or the result needs too much memory.

        Example:
            >>> net = ss.Network([
            ...     ss.Node("Home", ["flat", "house"], [0.5, 0.5]),
            ...     ss.Node("Cars", [0, 1, 2], [[0.5, 0.5, 0], [0, 0.5, 0.5]], parents=["Home"]),
            ... ])
            >>> net.predict_mean(pd.DataFrame({"Home": ["flat", "house", None]}), "Cars").tolist()
            [0.5, 1.5, 1.0]
        """
        from sepset.network import prediction

        options = prediction.ScoringOptions(target, unknown, impossible, memory_limit)
        return prediction.predict_means(self, frame, target, options)

    def log_likelihood(
        self, frame: Any, *, unknown: UnknownPolicy = "error", memory_limit: float | None = None
    ) -> Any:
        """Compute the natural log-probability, or log density, of the observed cells in each row of a table.

        Args:
            frame: A path or a data frame, as in `predict_proba`.
            unknown: For a value that is not a state, "error" raises and "missing" treats it as unobserved.
            memory_limit: The maximum working memory in bytes; by default, half of the free memory.

        Returns:
            A series of the same library as `frame`. An impossible row has -inf.

        Raises:
            DataError: If no column is a variable, or a value is unknown and `unknown` is "error".
            TooLarge: If the computation or the result needs too much memory.

        Example:
            >>> net = ss.example("student")
            >>> net.log_likelihood(pd.DataFrame({"SAT": ["low", "high"]})).round(4).tolist()
            [-0.3216, -1.291]
        """
        from sepset.network import prediction

        options = prediction.ScoringOptions(None, unknown, "mark", memory_limit)
        return prediction.score_table(
            self._batch_session, frame, options, prediction.compute_log_likelihood_series
        )

    def impute_missing(
        self,
        frame: Any,
        *,
        draw_count: int | None = None,
        seed: Seed = None,
        unknown: UnknownPolicy = "error",
        impossible: ImpossiblePolicy = "error",
        memory_limit: float | None = None,
    ) -> Any:
        """Fill the missing cells of a data table, given the observed cells of each row.

        A row's discrete cells get their jointly most probable states, and its continuous cells their
        posterior means. In a column of numbers, a bin gives a number inside it.

        Args:
            frame: A path, or a pandas, Polars or Arrow frame. A variable with no column is summed out.
            draw_count: The number of multiple imputations, in which each row is drawn from its posterior.
            seed: With `draw_count`, an integer or a NumPy generator, which makes the result reproducible.
            unknown: For a value that is not a state, "error" raises and "missing" replaces it.
            impossible: For an incomplete row of probability zero, "error" raises and "mark" leaves it as is.
            memory_limit: The maximum working memory in bytes; by default, half of the free memory.

        Returns:
            A filled copy of `frame`, of the same library and with the same dtypes, or a list of `draw_count`
            such copies. Observed cells and other columns are unchanged.

        Raises:
            DataError: If no column is a variable, an option is invalid, or a value is unknown.
            EvidenceError: If a row needs sampling, and that does not converge.
            ImpossibleEvidence: If an incomplete row has probability zero and `impossible` is "error".
            TooLarge: If the computation or the result needs too much memory.

        Example:
            >>> net = ss.Network([
            ...     ss.Node("Flu", ["no", "yes"], [0.9, 0.1]),
            ...     ss.GaussianNode("Fever", intercept=[37, 39], std=0.5, parents=["Flu"]),
            ... ])
            >>> net.impute_missing(pd.DataFrame({"Flu": [None, "no"], "Fever": [39.5, None]}))
               Flu  Fever
            0  yes   39.5
            1   no   37.0
        """
        from sepset.network import imputation, prediction

        options = prediction.ScoringOptions(None, unknown, impossible, memory_limit)
        return imputation.impute_table(self, frame, options, draw_count, seed)

    def sample(
        self,
        count: int,
        *,
        seed: Seed = None,
        evidence: Evidence | None = None,
        memory_limit: float | None = None,
    ) -> pd.DataFrame:
        """Draw independent, exact samples from the joint distribution given the evidence.

        Args:
            count: The number of samples.
            seed: An integer or a NumPy generator, which makes the result reproducible.
            evidence: For each observed variable, a state, a set of states or a `Likelihood`.
            memory_limit: The maximum memory in bytes; by default, half of the free memory.

        Returns:
            A pandas frame with one row for each sample, and a column for each variable: categorical if it
            is discrete, and float if it is continuous.

        Raises:
            EvidenceError: If a variable or a state is unknown, or `count` is not a non-negative integer.
            ImpossibleEvidence: If the evidence has probability zero.
            TooLarge: If the samples exceed `memory_limit`. `write_samples` streams them to a file instead.

        Example:
            >>> samples = ss.example("student").sample(100, seed=0, evidence={"SAT": "high"})
            >>> samples.shape, set(samples["SAT"])
            ((100, 5), {'high'})
        """
        if not self.is_discrete:
            return cast(
                "pd.DataFrame", self._hybrid_session.draw_samples(count, seed, evidence, memory_limit)
            )
        from sepset.network.sampling import draw_samples

        return draw_samples(self._session, count, seed, evidence, memory_limit)
