"""The most probable explanation (MPE) of rows in which most variables are observed.

The missing variables of a row fall into components: two are connected if they share a family. Given the
observed cells, the components are independent, so each is maximized by itself, by depth-first branch and
bound over the CPTs that mention it. That reads far fewer entries than a pass over the whole network.
"""

from math import prod

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.threads import run_in_parallel
from sepset.inference import layout as L
from sepset.inference.flat_network import FlatNetwork
from sepset.jit import kernel
from sepset.jit.primitives import Bytes, Floats, Ints

_MISSING_BYTE = 255  # a cell of -1
_MAX_COMPONENT_SIZE, _MAX_SEARCH_STEPS = 12, 600
_MAX_MISSING_FRACTION = 0.2  # of the cells; with more, the components are too large for a search to pay
_MIN_PRODUCT = 1e-290  # a smaller one may have lost precision
_NS_PER_CELL = 20
_BLOCK_CELLS = 2**18


@kernel
def explain_components(
    tables: Floats,
    cardinalities: Ints,
    variable_count: int,
    family_starts: Ints,
    members: Ints,
    factor_starts: Ints,
    factors: Ints,
    strides: Ints,
    table_starts: Ints,
    cells: Bytes,
    row_count: int,
    first_row: int,
    stop_row: int,
    is_solved: Bytes,
    entries: Ints,
    last_members: Ints,
    is_pending: Ints,
    component: Ints,
    states: Ints,
    best_states: Ints,
    products: Floats,
) -> None:
    """Complete the rows from `first_row` to `stop_row`, except those that are impossible or expensive.

    Args:
        tables: float64, in. The CPTs, each of which starts at its item of `table_starts`, int64, in.
        cardinalities: int64[variable_count], in.
        family_starts, members: int64, in. The family of v is `members` from `family_starts[v]` to the next.
        factor_starts, factors, strides: int64, in. Likewise, the CPTs that mention v, and its stride in each.
        cells: uint8[variable_count, row_count], in/out. States, or `_MISSING_BYTE`. In a row that is not
            solved, some missing cells may have been written.
        is_solved: uint8[row_count], out.
        entries: int64[variable_count], scratch. By CPT, the index in `tables` of the current states.
        last_members: int64[variable_count], scratch. By CPT, the member that the search assigns last, or -1.
        is_pending: int64[variable_count], scratch. Whether a variable is missing and in no component yet.
        component, states, best_states: int64[variable_count], scratch. By depth in the search.
        products: float64[_MAX_COMPONENT_SIZE], scratch. The probability of the states above each depth.
    """
    for row in range(first_row, stop_row):
        for variable in range(variable_count):
            entries[variable], last_members[variable] = table_starts[variable], -1
        for variable in range(variable_count):
            cell = int(cells[variable * row_count + row])
            is_pending[variable] = 1 if cell == _MISSING_BYTE else 0
            for slot in range(factor_starts[variable], factor_starts[variable + 1]):
                entries[factors[slot]] += strides[slot] * (0 if cell == _MISSING_BYTE else cell)
        has_failed = False
        for root in range(variable_count):
            if is_pending[root] == 0 or has_failed:
                continue
            component[0], is_pending[root], size, visited_count = root, 0, 1, 0
            while visited_count < size:
                variable = component[visited_count]
                visited_count += 1
                for slot in range(factor_starts[variable], factor_starts[variable + 1]):
                    factor = factors[slot]
                    last_members[factor] = variable
                    for position in range(family_starts[factor], family_starts[factor + 1]):
                        member = members[position]
                        if is_pending[member] != 0:
                            component[size], is_pending[member] = member, 0
                            size += 1

            # No entry exceeds 1, so the product of the complete families bounds that of all of them.
            depth, best_product, products[0], states[0] = 0, _MIN_PRODUCT, 1.0, 0
            remaining_steps = _MAX_SEARCH_STEPS if size <= _MAX_COMPONENT_SIZE else 0
            while depth >= 0 and remaining_steps > 0:
                variable, product, remaining_steps = component[depth], products[depth], remaining_steps - 1
                for slot in range(factor_starts[variable], factor_starts[variable + 1]):
                    entry = tables[entries[factors[slot]]]
                    product *= entry if last_members[factors[slot]] == variable else 1.0
                if product > best_product:
                    if depth + 1 < size:
                        depth += 1
                        products[depth], states[depth] = product, 0
                        continue
                    best_product = product
                    for index in range(size):
                        best_states[index] = states[index]
                while depth >= 0:  # advance the deepest variable that has another state
                    variable = component[depth]
                    step = 1 if states[depth] + 1 < cardinalities[variable] else -states[depth]
                    states[depth] += step
                    for slot in range(factor_starts[variable], factor_starts[variable + 1]):
                        entries[factors[slot]] += step * strides[slot]
                    if step > 0:
                        break
                    depth -= 1
            has_failed = depth >= 0 or best_product == _MIN_PRODUCT
            for index in range(0 if has_failed else size):
                cells[component[index] * row_count + row] = best_states[index]

        for factor in range(variable_count):  # the search has not read the families without a missing cell
            has_failed |= (last_members[factor] < 0) & (tables[entries[factor]] == 0)
        is_solved[row] = 0 if has_failed else 1


def complete_rows(network: FlatNetwork, cells: Array) -> Array:
    """Write each row's MPE to `cells[variable, row]`, int8 in C order. Return which rows were completed.

    Another row may have gained states for some components, which are part of its MPE if it has one.
    """
    (variable_count, row_count), members = cells.shape, network.family_members
    if np.count_nonzero(cells < 0) > _MAX_MISSING_FRACTION * cells.size:
        return np.zeros(row_count, np.bool_)
    cardinalities, table_starts, sizes = network.variables.T[[L.CARDINALITY, L.TABLE, L.FAMILY_SIZE]].copy()
    shapes = [[network.cardinalities[member] for member in family] for family in network.families]
    strides = np.array([prod(shape[axis + 1 :]) for shape in shapes for axis in range(len(shape))])
    by_member = members.argsort(kind="stable")
    graph = (
        network.tables, cardinalities, variable_count, np.append(0, sizes.cumsum()), members,
        np.append(0, np.bincount(members).cumsum()), np.arange(variable_count).repeat(sizes)[by_member],
        strides[by_member], table_starts,
    )  # fmt: skip
    is_solved, block_size = np.zeros(row_count, np.uint8), _BLOCK_CELLS // variable_count + 1
    run = explain_components.select_implementation(cells.size * _NS_PER_CELL)

    def complete_block(index: int) -> None:
        rows = index * block_size, min((index + 1) * block_size, row_count)
        scratch = *np.empty((6, variable_count), np.int64), np.empty(_MAX_COMPONENT_SIZE)
        run(*graph, cells.view(np.uint8), row_count, *rows, is_solved, *scratch)

    run_in_parallel(complete_block, -(-row_count // block_size), task_name="Imputing rows")
    return is_solved.view(np.bool_)
