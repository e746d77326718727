"""Effects estimated by regression: the coverage of 95% intervals in simulated studies, and the time."""

from functools import partial
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import sepset as ss
from benchmarks.report import Section, Target, format_number
from benchmarks.runner import Runner

_STUDY_ROWS = 303
_POPULATION_ROWS = 10**6
_MIN_COVERAGE = 0.92
_ESTIMATORS: list[Any] = ["standardization", "weighting", "doubly-robust"]
_ARCS = [("X", "Y"), *((name, child) for name in ("Age", "Sex", "Site") for child in "XY")]
_DESIGNS: dict[str, dict[str, Any]] = {
    "Moderate confounding": {},
    "Strong confounding": {"strength": 1.6},
    "Rare outcome": {"intercept": -2.5},
    "Curved outcome": {"curvature": 0.5},
    "Numeric outcome": {"is_numeric": True},
}


def _simulate_study(
    row_count: int,
    seed: int,
    strength: float = 0.8,
    intercept: float = 0,
    curvature: float = 0,
    is_numeric: bool = False,
) -> tuple[pd.DataFrame, list[float]]:
    """Return the rows, and their expected outcome with and without treatment."""
    random = np.random.default_rng(seed)
    age, sex, site = (
        random.normal(size=row_count),
        random.integers(2, size=row_count),
        random.integers(4, size=row_count),
    )
    treatment = random.random(row_count) < expit(strength * (age + sex - 0.4 * site))
    predictor = intercept + age + curvature * (age**2 - 1) + 0.5 * sex - 0.4 * site
    means = [predictor + 1, predictor] if is_numeric else [expit(predictor + 1), expit(predictor)]
    mean = np.where(treatment, *means)
    outcome = mean + random.normal(size=row_count) if is_numeric else random.random(row_count) < mean
    frame = pd.DataFrame({"Age": age, "Sex": sex, "Site": site, "X": treatment, "Y": outcome})
    return frame, [float(values.mean()) for values in means]


def measure_coverage(study_count: int) -> Section:
    rows, coverages = [], []
    for title, design in _DESIGNS.items():
        do, versus = _simulate_study(_POPULATION_ROWS, study_count, **design)[1]
        truths = np.array([do - versus, do / versus, do * (1 - versus) / (versus * (1 - do))])
        is_numeric = "is_numeric" in design
        continuous = ["Age", "Y"] if is_numeric else ["Age"]
        for estimator in _ESTIMATORS:
            results = []  # by study and measure: the estimate and its bounds
            count = study_count if estimator == "doubly-robust" else study_count // 2
            for seed in range(count):
                frame = _simulate_study(_STUDY_ROWS, seed, **design)[0]
                try:
                    effect: Any = ss.causal.estimate_effect(
                        _ARCS,
                        frame,
                        "Y",
                        {"X": True},
                        estimator=estimator,
                        continuous=continuous,
                        resamples=2000,
                        seed=seed,
                    )
                except ss.DataError:
                    continue
                ratios = [] if is_numeric else [effect.get_risk_ratio(True), effect.get_odds_ratio(True)]
                results.append([(effect.mean if is_numeric else effect[True])[3:], *ratios])
            estimates, lower, upper = np.array(results, float).T
            truth = truths[: len(lower), None]
            covered = ((lower <= truth) & (truth <= upper)).mean(axis=1).tolist()
            coverages += covered if estimator == "doubly-robust" else []
            cells = [*(f"{value:.1%}" for value in covered), "", ""][:3]
            bias, width = estimates[0].mean() - truths[0], np.median(upper[0] - lower[0])
            rows.append([title, estimator, f"{bias:+.3f}", f"{width:.3f}", *cells, str(count - len(results))])
    header = ["Design", "Estimator", "Bias", "Width", "Difference", "Risk ratio", "Odds ratio", "No overlap"]
    goal = Target(
        "Lowest coverage of the default estimator",
        f"at least {_MIN_COVERAGE:.0%}",
        f"{min(coverages):.1%}",
        min(coverages) >= _MIN_COVERAGE,
    )
    note = (
        f"{study_count} studies of {_STUDY_ROWS} rows, with one numeric and two discrete confounders, "
        f"so a coverage has a standard error of {(0.95 * 0.05 / study_count) ** 0.5:.1%}. "
        "The estimators other than the default, doubly-robust, get half as many. "
        "Bias and median width are those of the difference. The last column counts rejected studies."
    )
    return Section("Coverage", header, rows, [goal], note)


def measure_growth(row_counts: list[int]) -> Section:
    frames, rows = [_simulate_study(count, 0)[0] for count in row_counts], []
    for estimator in _ESTIMATORS:
        calls = [
            partial(ss.causal.estimate_effect, _ARCS, frame, "Y", {"X": True}, estimator=estimator)
            for frame in frames
        ]
        rows.append(
            [estimator, *(format_number(1e3 * min(repeat(call, number=1, repeat=2))) for call in calls)]
        )
    return Section("Growth", ["Estimator", *(f"{count:,} rows, ms" for count in row_counts)], rows)


def main() -> None:
    runner = Runner("effect_coverage", __doc__, quick="20 studies of each design")
    options = runner.parse_args()
    sections = [
        measure_coverage(20 if options.quick else 200),
        measure_growth([_STUDY_ROWS, 10_000] if options.quick else [_STUDY_ROWS, 6_000, 60_000]),
    ]
    runner.finish("Effects by regression", sections, options)


if __name__ == "__main__":
    main()
