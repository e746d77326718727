"""DNE, the text format of Netica. It is read-only here.

Netica's inference uses the stored tables, so the equation of a node is read only if it has no table.
"""

import re
from functools import cached_property
from math import isnan, nan, prod
from typing import Any

import numpy as np

import sepset as ss
from sepset._utils.array_types import Array
from sepset.errors import ModelError, format_names
from sepset.formats.builder import NetworkBuilder, make_index_labels, parse_number
from sepset.formats.metadata import parse_position
from sepset.formats.node_factories import (
    build_annotated_node,
    check_value_count,
    convert_linear_equations,
    set_decision,
    set_gaussian,
    set_utility,
)
from sepset.formats.registry import ParsedFile
from sepset.formats.tokenizer import C_COMMENT_PATTERN, Block, BlockTree, compile_token_pattern
from sepset.model.bins import find_bin_index
from sepset.model.immutable import FrozenDict

_TOKEN_PATTERN = compile_token_pattern(C_COMMENT_PATTERN)
_NODE_PATTERN = re.compile(r"(define\s+)?(?:node|param)\s+([^\s(]+)\s*(\([^()]*\)\s*)?")
_UNIQUE_KEYS = ("states", "parents", "probs", "functable", "levels")
_IMPOSSIBLE = "@imposs"
_UNDEFINED_PATTERN = r"@undef\b|\*"
_STATE_INDEX_PATTERN = r"#([0-9]{1,9})\b"
_BYTES_PER_LABEL = 64
_BYTES_PER_NUMBER = 20
_EVALUATIONS_PER_BYTE = 8  # counts the time to evaluate equations against the limit on expansion

_Fields = dict[str, str]


def read(text: str) -> ParsedFile:
    """Parse the text of a DNE file."""
    return _DneReader(BlockTree(text, _TOKEN_PATTERN)).read()


class _DneReader:
    """Reads one file in two passes: it declares every node, and then defines their tables."""

    def __init__(self, source: BlockTree) -> None:
        self._source = source
        self._builder = NetworkBuilder(source.find_line)
        self._classes: dict[str, _Fields] = {}
        self._impossible_row_names: list[str] = []
        self._nodes: dict[str, tuple[_Fields, int]] = {}  # the fields and offset of each, constants included
        self._integrated_names: list[str] = []
        self._utilities: dict[str, Array] = {}  # NaN stands for `@imposs`

    def read(self) -> ParsedFile:
        source, builder = self._source, self._builder
        networks = [block for block in source.blocks if not self._register_class(block)]
        if len(networks) != 1 or not networks[0].head.startswith("bnet"):
            raise source.make_error(
                networks[-1].offset if networks else 0, "expected exactly one `bnet NAME { ... }` block."
            )
        fields = source.parse_fields(networks[0], ())
        builder.name = source.parse_string(fields.get("title", "")) or source.parse_string(
            networks[0].head[len("bnet") :]
        )
        builder.description = source.parse_string(fields.get("comment", ""))
        nodes = [node for block in networks[0].children if (node := self._declare_node(block))]
        for name, node_fields, offset in nodes:
            self._define_node(name, node_fields, offset)
        if self._impossible_row_names:
            builder.notes.append(
                f"The file marks rows of {format_names(self._impossible_row_names)} as impossible, and gives "
                "them no numbers. They were filled in, which matters only if an edit or an intervention "
                "makes them possible."
            )
        if self._integrated_names:
            builder.notes.append(
                f"The tables of {format_names(self._integrated_names)} were computed from their equations by "
                "numerical integration, with values uniform in each interval, so they are approximate."
            )
        if self._utilities:
            self._define_utilities()
        return builder.to_parsed_file("perfect")

    def _register_class(self, block: Block) -> bool:
        """Store the fields of `block` if it is a node class. Return whether it is any `define` block."""
        if (head := _NODE_PATTERN.fullmatch(block.head)) and head[1]:
            self._classes[head[2]] = self._resolve_fields(block, head[3])
        return block.head.startswith("define")

    def _resolve_fields(self, block: Block, classes: str | None) -> _Fields:
        """Return the fields of `block` over those of its `classes`. Earlier classes take precedence."""
        inherited: _Fields = {}
        for name in reversed(self._source.parse_list(classes or "", block.offset)):
            if name not in self._classes:
                raise self._source.make_error(
                    block.offset, f"the node class {name!r} is not defined above this line."
                )
            size = sum(_BYTES_PER_LABEL + len(value) for value in self._classes[name].values())
            self._builder.reserve_expansion(size, block.offset, f"the data inherited from {name!r}")
            inherited |= self._classes[name]
        return inherited | self._source.parse_fields(block, _UNIQUE_KEYS)

    def _declare_node(self, block: Block) -> tuple[str, _Fields, int] | None:
        """Declare the variable in `block`, and return its name, fields and offset, or None if it has none."""
        source, builder, offset = self._source, self._builder, block.offset
        head = _NODE_PATTERN.fullmatch(block.head)
        if self._register_class(block) or (
            head is None and not re.search(r"\b(probs|functable|equation|kind)\b", block.body)
        ):
            return None
        if head is None or any(_NODE_PATTERN.fullmatch(child.head) for child in block.children):
            raise source.make_error(
                offset, f"expected one `node NAME {{ ... }};` at {source.format_excerpt(block.head)}."
            )
        name, fields = head[2], self._resolve_fields(block, head[3])
        kind = fields.get("kind", "NATURE").strip()
        self._nodes[name] = fields, offset
        if kind in ("CONSTANT", "ASSUME"):  # a text label on the canvas, or a constant for equations
            return None
        if kind == "DISCONNECTED":
            cause = (
                f"{name!r} is a disconnected link, so this is a fragment. Join it to its network in Netica."
            )
            raise source.make_error(offset, cause)
        if kind in ("DECISION", "UTILITY"):
            builder.diagram_kinds[name] = kind.lower()
        elif kind != "NATURE":
            raise builder.make_unsupported_node_error(offset, name, kind)
        if re.search("[1-9]", fields.get("delays", "")):
            raise builder.make_dynamic_network_error(offset, f"a link into {name!r} has a time delay")
        if kind == "UTILITY":
            builder.declare_numeric_variable(name, offset)
        elif fields.get("discrete", "").strip() != "FALSE":
            builder.declare_variable(
                name,
                self._get_labels(fields, offset) or self._make_default_labels(name, fields, offset),
                offset,
            )
        elif levels := source.parse_list(fields.get("levels", ""), offset):
            builder.declare_interval_variable(name, self._get_labels(fields, offset), levels, " to ", offset)
        elif labels := self._get_labels(fields, offset):
            builder.declare_variable(name, labels, offset)
        elif kind == "NATURE" and ("equation" in fields or "functable" in fields):
            builder.declare_numeric_variable(name, offset)
        else:
            cause = (
                f"{name!r} is continuous, and has neither `levels` nor an equation. Discretize it in Netica."
            )
            raise source.make_error(offset, cause)
        self._read_annotations(name, fields, block)
        return name, fields, offset

    def _get_labels(self, fields: _Fields, offset: int) -> tuple[str, ...]:
        """Return the state names, or else the state titles if every state has one, or else `()`."""
        if states := self._source.parse_list(fields.get("states", ""), offset):
            return states if states[-1] else states[:-1]  # a list may end in a comma
        titles = self._source.parse_list(fields.get("statetitles", ""), offset)
        return titles if all(titles) else ()

    def _make_default_labels(self, name: str, fields: _Fields, offset: int) -> tuple[str, ...]:
        """Return labels for a discrete node without state names: its levels, or else indices."""
        titles, levels = (
            self._source.parse_list(fields.get(key, ""), offset) for key in ("statetitles", "levels")
        )
        count = fields.get("numstates", "").strip()
        if not levels and titles and not count:
            return make_index_labels(len(titles))
        if not levels and re.fullmatch("[0-9]{1,30}", count):
            self._builder.reserve_expansion(
                int(count) * _BYTES_PER_LABEL, offset, f"the `numstates` of {name!r}"
            )
            return make_index_labels(int(count))
        return levels

    def _read_annotations(self, name: str, fields: _Fields, block: Block) -> None:
        source, builder = self._source, self._builder
        builder.set_annotation(name, "title", source.parse_string(fields.get("title", "")))
        builder.set_annotation(name, "description", source.parse_string(fields.get("comment", "")))
        titles = zip(
            builder.states[name], source.parse_list(fields.get("statetitles", ""), block.offset), strict=False
        )
        if by_state := {state: title for state, title in titles if title not in ("", state)}:
            builder.set_annotation(name, "state_titles", FrozenDict(by_state))
        for head, body, _, _ in block.children:
            if head.startswith("visual") and (centre := re.search(r"\bcenter\s*=([^;]*)", body)):
                builder.set_annotation(name, "position", parse_position(centre[1]))
        if not builder.states[name]:
            if "evidence" in fields:
                builder.notes.append(f"Left out the finding saved for {name!r}, which has no states.")
            return
        if finding := fields.get("evidence") or fields.get("value"):
            builder.add_finding(name, self._resolve_states(name, [finding], fields, block.offset)[0])
        elif "likelihood" in fields:
            builder.notes.append(f"Left out the likelihood finding saved for {name!r}.")

    def _define_node(self, name: str, fields: _Fields, offset: int) -> None:
        source, builder = self._source, self._builder
        parent_states = builder.set_parents(
            name, source.parse_list(fields.get("parents", ""), offset), offset
        )
        if (kind := builder.diagram_kinds.get(name)) == "decision":  # its table is a saved policy
            set_decision(builder, name)
            return
        table = fields.get("probs") or fields.get("functable")
        if table is None and source.parse_string(fields.get("equation", "")).strip():
            try:
                self._define_from_equation(name, parent_states, fields, offset)
            except ModelError as error:
                raise source.make_error(offset, str(error)) from None
            return
        if kind == "utility":
            self._utilities[name] = self._read_function_values(name, fields, offset)
            return
        if not builder.states[name]:
            values = np.nan_to_num(self._read_function_values(name, fields, offset))
            check_value_count(builder, name, "values", values, builder.get_parent_shape(name))
            set_gaussian(builder, name, values[:, None], np.zeros(len(values)))
            return
        if table is None:
            builder.set_uniform_table(name, parent_states)
            return
        source.validate_nesting(table, offset)
        if _IMPOSSIBLE in table:
            self._impossible_row_names.append(name)
        if has_undefined_rows := "@undef" in table or "*" in table:
            builder.record_uniform_rows(name)
            table = re.sub(_UNDEFINED_PATTERN, "@undef", table)
        if "probs" not in fields:
            tokens = re.findall(r"[^\s,()]+", table.replace(_IMPOSSIBLE, "#0"))
            outcomes = self._resolve_states(name, tokens, fields, offset)
            if not has_undefined_rows:
                builder.set_outcomes(name, outcomes)
                return
            table = self._expand_outcomes(name, outcomes, offset)
        builder.set_table(name, parent_states, self._expand_table(name, table, offset))

    def _define_from_equation(
        self, name: str, parent_states: list[tuple[str, ...]], fields: _Fields, offset: int
    ) -> None:
        """Define a node that has an equation and no table."""
        from sepset.formats.netica_equations import NeticaEquation
        from sepset.model.expressions.syntax import format_expression

        source, builder = self._source, self._builder
        parents = builder.parents[name]
        links = (*source.parse_list(fields.get("inputs", ""), offset), *[""] * len(parents))
        inputs = {link or parent: parent for link, parent in zip(links, parents, strict=False)}
        if len(inputs) < len(parents):
            raise ModelError(f"two `inputs` of {name!r} have the same name.")
        equation = NeticaEquation(
            source.parse_string(fields["equation"]), name, inputs, self._domains, self._constants
        )
        states, is_utility = builder.states[name], name in builder.diagram_kinds
        if not states and not is_utility:
            expression = format_expression(equation.build_expression())
            builder.set_node_factory(
                name,
                lambda context: build_annotated_node(ss.EquationNode, context, expression, parents=parents),
            )
            builder.finish_network = convert_linear_equations
            return
        cell_count, point_count = equation.count_evaluations()
        entry_count = cell_count * (1 if equation.is_probabilistic else len(states) or 1)
        size_bytes = entry_count * _BYTES_PER_NUMBER + cell_count * point_count // _EVALUATIONS_PER_BYTE
        builder.reserve_expansion(size_bytes, offset, f"the table of {name!r}")
        table = equation.compute_table()
        if point_count > 1:
            self._integrated_names.append(name)
        if is_utility:
            self._utilities[name] = table
        elif point_count > 1 or equation.is_probabilistic:
            builder.set_table(name, parent_states, " ".join(map(repr, table.ravel().tolist())))
        else:
            builder.set_outcomes(name, [states[index] for index in table.argmax(axis=1)])

    @cached_property
    def _domains(self) -> dict[str, Any]:
        """The `netica_equations.NeticaDomain` of each node, including the constants."""
        from sepset.formats.netica_equations import NeticaDomain

        domains = {}
        for name, (fields, offset) in self._nodes.items():
            states = self._builder.states.get(name, self._get_labels(fields, offset))
            levels = tuple(map(parse_number, self._source.parse_list(fields.get("levels", ""), offset)))
            is_continuous = fields.get("discrete", "").strip() == "FALSE" and bool(levels)
            if len(levels) != len(states) + is_continuous or any(map(isnan, levels)):
                levels, is_continuous = (), False
            domains[name] = NeticaDomain(states, levels, is_continuous)
        return domains

    @cached_property
    def _constants(self) -> dict[str, float]:
        """The value of each constant node that has one: a number, or that of its state."""
        constants = {}
        for name, (fields, _) in self._nodes.items():
            if name not in self._builder.states:
                domain = self._domains[name]
                text = self._source.parse_string(fields.get("value") or fields.get("evidence", ""))
                values = dict(zip(domain.states, domain.list_values(), strict=True))
                values |= {f"#{index}": value for index, value in enumerate(values.values())}
                constants[name] = values.get(text, parse_number(text))
        return {name: value for name, value in constants.items() if not isnan(value)}

    def _read_function_values(self, name: str, fields: _Fields, offset: int) -> Array:
        """Return the numbers in the function table of `name`, with NaN for `@imposs`."""
        source, builder = self._source, self._builder
        if "probs" in fields:
            raise source.make_error(offset, f"{name!r} must have a `functable` of numbers, but has `probs`.")
        tokens = re.findall(r"[^\s,()]+", fields.get("functable", ""))
        if "functable" not in fields:
            row_count = prod(builder.get_parent_shape(name))
            builder.reserve_expansion(row_count * _BYTES_PER_NUMBER, offset, f"the table of {name!r}")
            tokens = ["@undef"] * row_count
        values = {"@undef": 0.0, "*": 0.0, _IMPOSSIBLE: nan}
        if fields.get("discrete", "").strip() != "FALSE":
            levels = list(map(parse_number, source.parse_list(fields.get("levels", ""), offset)))
            values |= {f"#{index}": level for index, level in enumerate(levels) if not isnan(level)}
            values |= zip(source.parse_list(fields.get("states", ""), offset), levels, strict=False)
        for token in dict.fromkeys(tokens):
            if token not in values and isnan(values.setdefault(token, parse_number(token))):
                cause = f"the table of {name!r} holds {source.format_excerpt(token)}, which is not a number."
                raise source.make_error(offset, cause, token)
        if "@undef" in tokens or "*" in tokens:
            builder.notes.append(f"The file gives no value for some or all rows of {name!r}. They are 0.")
        return np.array([values[token] for token in tokens])

    def _define_utilities(self) -> None:
        """Define the utility nodes. An impossible row gets a value that no optimal policy would select."""
        from sepset.formats.diagrams import compute_penalty

        penalty = compute_penalty(map(np.nan_to_num, self._utilities.values()))
        for name, values in self._utilities.items():
            if (is_impossible := np.isnan(values)).any():
                values[is_impossible] = penalty
                self._builder.notes.append(
                    f"The file marks rows of {name!r} as impossible. They have the utility {penalty:g}, so "
                    "that a policy avoids them."
                )
            set_utility(self._builder, name, values)

    def _expand_outcomes(self, name: str, outcomes: list[str], offset: int) -> str:
        """Convert a function table that has undefined rows to the syntax of `probs`."""
        states = self._builder.states[name]
        size = outcomes.count("@undef") * len(states) * _BYTES_PER_NUMBER
        self._builder.reserve_expansion(size, offset, f"the table of {name!r}")
        rows = {state: f"#{index}" for index, state in enumerate(states)} | {
            "@undef": "@undef " * len(states)
        }
        return " ".join([rows.get(outcome, f"?{outcome}") for outcome in outcomes])

    def _expand_table(self, name: str, table: str, offset: int) -> str:
        """Replace `@imposs` and `@undef` with uniform entries, and `#2` with a one-hot row for state 2."""
        state_count = len(self._builder.states[name])
        if "#" in table:
            self._builder.reserve_expansion(
                table.count("#") * state_count * 2, offset, f"the table of {name!r}"
            )
            table = re.sub(_STATE_INDEX_PATTERN, lambda row: _format_one_hot_row(row, state_count), table)
        return table.replace(_IMPOSSIBLE, repr(1 / state_count)).replace("@undef", repr(1 / state_count))

    def _resolve_states(self, name: str, tokens: list[str], fields: _Fields, offset: int) -> list[str]:
        """Return the state for each of `tokens`: a name, an index such as `#2`, or a numeric value."""
        states = self._builder.states[name]
        state_by_reference = {f"#{index}": state for index, state in enumerate(states)} | {
            s: s for s in states
        }
        edges = self._builder.annotations.get(name, {}).get("bins")
        levels = () if edges else self._source.parse_list(fields.get("levels", ""), offset)
        by_value = dict(zip(map(parse_number, levels), states, strict=False))
        state_by_token = {}
        for token in dict.fromkeys(tokens):
            text = self._source.parse_string(token)
            number = parse_number(text)
            if edges and not isnan(number) and (index := find_bin_index(states, edges, number)) is not None:
                state_by_token[token] = states[index]
            else:
                state_by_token[token] = state_by_reference.get(text) or by_value.get(number) or text
        return [state_by_token[token] for token in tokens]


def _format_one_hot_row(match: re.Match[str], state_count: int) -> str:
    state = int(match[1])
    return "0 " * state + "1 " + "0 " * (state_count - state - 1) if state < state_count else match[0]
