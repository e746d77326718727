"""All marginals of a small Gaussian network, by conditioning its covariance matrix.

With few findings this is much faster than elimination, whose cost does not fall with their number. But it
subtracts variances, so any query in which that would cancel many digits is left to `givens_elimination`.
"""

import math

import numpy as np

from sepset._utils.array_types import Array
from sepset.inference.gaussian.buckets import MARGINALS
from sepset.inference.gaussian.hybrid_network import HybridNetwork
from sepset.jit import kernel
from sepset.jit.primitives import Floats, offset_pointer
from sepset.model.joint_normal import compute_joint_moments

MAX_DENSE_VARIABLES = 256
_MAX_FINDINGS = 48
_MAX_CANCELLATION = 1e4  # of a prior variance to a posterior one, and of a mean or an error to a deviation


class DenseGaussian:
    """The prior of a `network` that has only Gaussian nodes, at most `MAX_DENSE_VARIABLES` of them."""

    def __init__(self, network: HybridNetwork) -> None:
        nodes, families = network.nodes, network.flat_network.families
        weights = [[node.intercept, *node.coefficients.values()] for node in nodes]
        order = network.flat_network.topological_order
        equations = [(variable, families[variable][:-1], weights[variable]) for variable in order]
        deviations = [node.std for node in nodes]
        # The kernel rejects an overflow.
        self._means, self._covariances = compute_joint_moments(equations, deviations)
        self._float_count = MARGINALS + 2 * len(nodes)

    def compute_marginals(self, values: Array) -> Array | None:
        """Return the start of the floats of a workspace, or None if elimination must answer instead."""
        count, floats = len(values), np.empty(self._float_count)
        scratch = np.empty((2 + _MAX_FINDINGS) * count)
        run = condition_covariances.select_implementation(20.0 * count)
        return floats if run(self._means, self._covariances, values, count, scratch, floats) else None


@kernel
def condition_covariances(
    prior_means: Floats, covariances: Floats, values: Floats, count: int, scratch: Floats, floats: Floats
) -> int:
    """Condition on one finding after another. Return 0 if they are too many or too ill-conditioned, else 1.

    Args:
        prior_means: float64 [count], in.
        covariances: float64 [count, count], in.
        values: float64 [count], in. The findings, with NaN for an unobserved variable.
        scratch: float64 [2 + _MAX_FINDINGS, count]. The means, the variances, then for each finding the
            covariances with its standardized prediction error.
        floats: float64 [MARGINALS + 2 * count], out. From MARGINALS on, each mean and deviation.
    """
    means, variances, finding_count = scratch, offset_pointer(scratch, count), 0
    for variable in range(count):
        means[variable], variances[variable] = prior_means[variable], covariances[variable * (count + 1)]
        if not abs(means[variable]) <= _MAX_CANCELLATION * math.sqrt(variances[variable]) < math.inf:
            return 0
    for observed in range(count):
        if math.isnan(values[observed]):
            continue
        prior_row, row = (
            offset_pointer(covariances, observed * count),
            offset_pointer(scratch, (2 + finding_count) * count),
        )
        if finding_count == _MAX_FINDINGS or _MAX_CANCELLATION * variances[observed] <= prior_row[observed]:
            return 0
        scale = 1 / math.sqrt(variances[observed])
        score = (values[observed] - means[observed]) * scale
        if abs(score) > _MAX_CANCELLATION:
            return 0
        for variable in range(count):
            row[variable] = scale * prior_row[variable]
        for finding in range(finding_count):
            previous_row = offset_pointer(scratch, (2 + finding) * count)
            multiple = scale * previous_row[observed]
            for variable in range(count):
                row[variable] -= multiple * previous_row[variable]
        for variable in range(count):
            means[variable] += score * row[variable]
            variances[variable] -= row[variable] * row[variable]
        finding_count += 1
    for variable in range(count):
        marginal = offset_pointer(floats, MARGINALS + 2 * variable)
        if not math.isnan(values[variable]):
            marginal[0], marginal[1] = values[variable], 0.0
        elif _MAX_CANCELLATION * variances[variable] < covariances[variable * (count + 1)]:
            return 0
        else:
            marginal[0], marginal[1] = means[variable], math.sqrt(variances[variable])
    return 1
