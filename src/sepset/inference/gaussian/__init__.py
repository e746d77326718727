"""Exact inference in Gaussian and conditional Gaussian networks, by bucket elimination in a strong order.

The unobserved continuous variables are eliminated first. They form connected *components*. For each
configuration of its unobserved discrete parents, a component is a sparse linear system, whose solution gives
the density of its evidence and a Gaussian posterior. Those densities are factors in the elimination of the
discrete variables, which in turn gives the weight of each configuration in the mixture.

One elimination order serves all queries. Everything else is derived for each row of evidence inside one
kernel, so a new pattern of findings costs no more than a repeated one.

    hybrid_network          the network as arrays, and its elimination order
    buckets                 the kernel's workspace, and the symbolic elimination that both stages share
    givens_elimination      the continuous stage
    log_elimination         the discrete stage
    propagation             the kernel
    dense_conditioning      a shortcut for all marginals of a small Gaussian network
    engine                  queries: runs the kernel, within the limits on memory and time
    posterior               reads posteriors from the workspace
    mixture                 Gaussian mixtures, and their conditioning on ranges
    logistic_quadrature     the integral of logistic nodes over unobserved continuous parents
    sampling                exact posterior samples
    imputation              the missing cells of a batch of rows
"""
