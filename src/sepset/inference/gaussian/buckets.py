"""The workspace of the hybrid kernel, and symbolic bucket elimination (Dechter, 1999). Import it as `B`.

The workspace is one int64 and one float64 array, each a header followed by a bump-allocated arena. The
integers hold a record for each variable, and one more for the *joint node*: a pseudo-node whose family is
the targets of a joint query, which forces them into one component and one clique.

A variable is *free* if it is unobserved and has more than one possible value. A *factor* is identified by the
offset of its record among the integers. It is in the bucket of the first variable of its scope to be
eliminated, and eliminating a variable sends a message factor, whose scope is the bucket's *separator*.
"""

import math
from typing import NamedTuple

from sepset.inference import layout as L
from sepset.jit import inline, routine
from sepset.jit.primitives import Floats, Ints, offset_pointer

# A node record: a row of `HybridNetwork.node_records`.
KIND = 0
DISCRETE_PARENT_COUNT = 1  # they come first in the family
PARAMETERS = 2  # the offset in `HybridNetwork.parameters`
NODE_FIELDS = 3
TABLE_NODE, LOGISTIC_NODE, GAUSSIAN_NODE = range(3)

INTEGRATED = 128  # a role bit, beside those of `layout`: the table of this logistic node is omitted

# The header of the integers. Item 0 is the offset of the first unallocated item, as `arena` requires.
STATUS = 1
FAILED_VARIABLE = 2  # during a row, the last node whose log density overflowed, or NONE
DISCRETE_ORDER = 3  # the offset of the list of free discrete variables, in elimination order
DISCRETE_COUNT = 4
CONTINUOUS_ORDER = 5  # likewise, with each component contiguous
CONTINUOUS_COUNT = 6
IS_CANCELLED = 7  # set by another thread
RECORDS = 8
SUCCESS, WORKSPACE_FULL, UNOBSERVED_PREDICTOR, OVERFLOW, TOO_SLOW = range(5)  # values of STATUS

# The header of the floats.
LOG_PROBABILITY = 0  # of the evidence; NaN unless STATUS is SUCCESS
FLOAT_COUNT = 1  # the number of floats allocated, or required if STATUS is WORKSPACE_FULL
MARGINALS = 2  # by state of the network: a posterior probability, or a continuous variable's mean and std

# A factor record.
SCOPE = 0  # the offset of the list of its variables
SCOPE_SIZE = 1
BUCKET = 2  # a variable, or NONE if the scope is empty
NEXT_FACTOR = 3  # in the same bucket, or NONE
TABLE = 4  # of a discrete factor: the address of its entries among the floats, last variable fastest
ENTRY_COUNT = 5

# A variable record. It starts with three factor records.
FAMILY_FACTOR = 0  # its table or its equation
MESSAGE_FACTOR = 6  # the result of its bucket
COMPONENT_FACTOR = 12  # for a component's root: the density of its evidence, over its discrete parents
FIRST_FACTOR = 18  # in its bucket, or NONE
ADDRESS = 19  # discrete: of its conditional distribution. Continuous: of its row, relative to a block
ROOT = 20  # the last variable of its component. An equation without free variables is its own component
BLOCKS = 21  # for a root: the address of the component's block for each configuration
BLOCK_SIZE = 22
SUBTREE_SIZE = 23  # this and the remaining fields arrange the elimination tree in postorder
LARGEST_CHILD = 24
SUBTREE_START = 25
CHILDREN_END = 26
RECORD_FIELDS = 27

# An entry of a discrete factor. Its value is exp(LOG) times infinity to the power ATOMS: an observation that
# a zero-variance node predicts exactly has positive probability, which outweighs any density.
LOG = 0
ATOMS = 1
POSTERIOR = 2  # a LOG and an ATOMS for the posterior probability of the entry's configuration
ENTRY_FIELDS = 4

NONE = -1


class HybridWorkspace(NamedTuple):
    """The arrays that the routines of the hybrid kernel share, for one row of evidence."""

    variables: Ints  # in. This and the next four are the attributes of `HybridNetwork`
    family_members: Ints
    node_records: Ints
    parameters: Floats
    variable_count: int
    ranks: Ints  # [variable_count], in: each variable's position in the elimination order
    joint_targets: Ints  # [joint_count], in
    joint_count: int
    values: Floats  # [variable_count], in: a number or a state index, or NaN if unobserved
    log_weights: Floats  # in: see `propagate_rows`
    cardinalities: Ints  # [variable_count], in: 1 unless the variable is free
    states: Ints  # [variable_count]: the observed states, and the configuration being enumerated
    marks: Ints  # [variable_count], scratch: the last factor whose scope included the variable
    coefficients: Floats  # [variable_count], scratch: one equation in dense form; all 0 between uses
    ints: Ints
    separator_limit: int  # no separator may start after this offset, so that the other scopes always fit
    floats: Floats  # [float_capacity]
    float_capacity: int
    max_operations: float


@inline
def locate_record(variable: int) -> int:
    """Return the offset of the record of `variable`."""
    return RECORDS + variable * RECORD_FIELDS


@inline
def get_record(workspace: HybridWorkspace, variable: int) -> Ints:
    return offset_pointer(workspace.ints, locate_record(variable))


@inline
def get_node(workspace: HybridWorkspace, variable: int) -> Ints:
    return offset_pointer(workspace.node_records, variable * NODE_FIELDS)


@inline
def get_members(workspace: HybridWorkspace, variable: int) -> tuple[Ints, int]:
    """Return the family of `variable`, which may be the joint node, and its size."""
    if variable == workspace.variable_count:
        return workspace.joint_targets, workspace.joint_count
    record = offset_pointer(workspace.variables, variable * L.VARIABLE_FIELDS)
    return offset_pointer(workspace.family_members, record[L.FAMILY]), record[L.FAMILY_SIZE]


@inline
def get_scope(workspace: HybridWorkspace, factor: int) -> tuple[Ints, int]:
    ints = workspace.ints
    return offset_pointer(ints, ints[factor + SCOPE]), ints[factor + SCOPE_SIZE]


@inline
def get_first_state(workspace: HybridWorkspace, variable: int) -> int:
    return workspace.variables[variable * L.VARIABLE_FIELDS + L.FIRST_STATE]


@inline
def get_marginal(workspace: HybridWorkspace, variable: int) -> Floats:
    return offset_pointer(workspace.floats, MARGINALS + get_first_state(workspace, variable))


@inline
def is_family_factor(factor: int) -> bool:
    return (factor - RECORDS) % RECORD_FIELDS == FAMILY_FACTOR


@inline
def compute_table_row(workspace: HybridWorkspace, variable: int) -> int:
    """Return the index of the current configuration of the discrete parents of `variable`."""
    members, _ = get_members(workspace, variable)
    row = 0
    for index in range(get_node(workspace, variable)[DISCRETE_PARENT_COUNT]):
        cardinality = workspace.variables[members[index] * L.VARIABLE_FIELDS + L.CARDINALITY]
        row = row * cardinality + workspace.states[members[index]]
    return row


@inline
def advance_configuration(workspace: HybridWorkspace, factor: int) -> None:
    """Set the states of the scope of `factor` to those of its next entry, or to 0 after the last."""
    scope, size = get_scope(workspace, factor)
    for index in range(size - 1, -1, -1):
        workspace.states[scope[index]] += 1
        if workspace.states[scope[index]] < workspace.cardinalities[scope[index]]:
            break
        workspace.states[scope[index]] = 0


@inline
def record_failure(workspace: HybridWorkspace, status: int, variable: int) -> bool:
    """Record why `variable` cannot be processed, and return False."""
    workspace.ints[STATUS], workspace.ints[FAILED_VARIABLE] = status, variable
    return False


@inline
def reserve_floats(workspace: HybridWorkspace, count: float) -> int:
    """Return the address of `count` new floats, or NONE if they do not fit."""
    start = workspace.floats[FLOAT_COUNT]
    workspace.floats[FLOAT_COUNT] = start + count
    return int(start) if start + count <= workspace.float_capacity else NONE


@inline
def open_scope(workspace: HybridWorkspace, factor: int) -> None:
    """Give `factor` an empty scope at the end of the arena, where it can grow until the next is opened."""
    workspace.ints[factor + SCOPE], workspace.ints[factor + SCOPE_SIZE] = workspace.ints[0], 0


@inline
def _extend_scope(workspace: HybridWorkspace, factor: int, variable: int) -> None:
    if workspace.marks[variable] != factor:
        ints = workspace.ints
        workspace.marks[variable] = factor
        ints[ints[0]] = variable
        ints[0] += 1
        ints[factor + SCOPE_SIZE] += 1


@inline
def add_free_members(workspace: HybridWorkspace, factor: int, variable: int, is_continuous: bool) -> None:
    """Add the free continuous, or discrete, members of the family of `variable` to `factor`'s scope."""
    members, size = get_members(workspace, variable)
    for index in range(size):
        member = members[index]
        if workspace.cardinalities[member] > 1 and (
            (get_node(workspace, member)[KIND] == GAUSSIAN_NODE) == is_continuous
        ):
            _extend_scope(workspace, factor, member)


@inline
def assign_bucket(workspace: HybridWorkspace, factor: int) -> int:
    """Add `factor` to the bucket of its first variable in the elimination order, and return that or NONE."""
    scope, size = get_scope(workspace, factor)
    bucket = NONE
    for index in range(size):
        if bucket == NONE or workspace.ranks[scope[index]] < workspace.ranks[bucket]:
            bucket = scope[index]
    workspace.ints[factor + BUCKET] = bucket
    if bucket != NONE:
        record = get_record(workspace, bucket)
        workspace.ints[factor + NEXT_FACTOR], record[FIRST_FACTOR] = record[FIRST_FACTOR], factor
    return bucket


@inline
def build_separator(workspace: HybridWorkspace, variable: int) -> bool:
    """Set the scope of the message of `variable`. Return False if the workspace may be too small."""
    ints, message = workspace.ints, locate_record(variable) + MESSAGE_FACTOR
    if ints[0] > workspace.separator_limit:
        return record_failure(workspace, WORKSPACE_FULL, variable)
    open_scope(workspace, message)
    workspace.marks[variable] = message
    factor = get_record(workspace, variable)[FIRST_FACTOR]
    while factor != NONE:
        scope, size = get_scope(workspace, factor)
        for index in range(size):
            _extend_scope(workspace, message, scope[index])
        factor = ints[factor + NEXT_FACTOR]
    return True


@routine
def allocate_table(workspace: HybridWorkspace, factor: int, extra_floats: int) -> int:
    """Allocate the table of a discrete `factor`, with every entry and every posterior equal to zero.

    Return the address of `extra_floats` more floats for each entry, or NONE if the workspace is too small.
    """
    scope, size = get_scope(workspace, factor)
    entry_count = 1.0  # a float cannot wrap around
    for index in range(size):
        entry_count *= workspace.cardinalities[scope[index]]
    address = reserve_floats(workspace, entry_count * (ENTRY_FIELDS + extra_floats))
    if address == NONE:
        return NONE
    workspace.ints[factor + TABLE], workspace.ints[factor + ENTRY_COUNT] = address, int(entry_count)
    end = address + int(entry_count) * ENTRY_FIELDS
    for offset in range(address, end, 2):
        workspace.floats[offset + LOG], workspace.floats[offset + ATOMS] = -math.inf, 0.0
    return end


@inline
def get_entry(workspace: HybridWorkspace, factor: int, index: int) -> Floats:
    return offset_pointer(workspace.floats, workspace.ints[factor + TABLE] + index * ENTRY_FIELDS)


@inline
def get_posterior_probability(workspace: HybridWorkspace, factor: int, index: int) -> float:
    """Return the posterior probability of the configuration of entry `index` of `factor`."""
    entry = get_entry(workspace, factor, index)
    return math.exp(entry[POSTERIOR + LOG]) if entry[POSTERIOR + ATOMS] == 0 else 0.0


@routine
def submit_table(workspace: HybridWorkspace, factor: int) -> None:
    """Put the filled table of `factor` in its bucket, after moving its maximum into LOG_PROBABILITY.

    Without that, the log density of a far outlier would absorb the digits of the other factors.
    """
    max_log = -math.inf
    for index in range(workspace.ints[factor + ENTRY_COUNT]):
        max_log = max(max_log, get_entry(workspace, factor, index)[LOG])
    workspace.floats[LOG_PROBABILITY] += max_log
    for index in range(workspace.ints[factor + ENTRY_COUNT] if max_log > -math.inf else 0):
        get_entry(workspace, factor, index)[LOG] -= max_log
    if assign_bucket(workspace, factor) == NONE:
        get_entry(workspace, factor, 0)[POSTERIOR + LOG] = 0.0
