"""Summaries of a few noisy runs. Infinite results are kept, and nothing here is left to chance."""

import functools

import numpy as np

from bellmark.base.interval import Interval

_TIE = 1e-9  # relative: two optimal policies differ by rounding
_ENOUGH_RUNS = 8


def mean(samples: np.ndarray) -> Interval:
    return _trimmed_mean(samples, 0.0)


def interquartile_mean(samples: np.ndarray) -> Interval:
    """The mean of the middle half, which a few wild runs cannot move."""
    return _trimmed_mean(samples, 0.25)


def _trimmed_mean(samples: np.ndarray, share: float) -> Interval:
    count = len(samples)
    if not count:
        return Interval(np.nan, np.nan, np.nan)
    ordered, middle = np.sort(samples), slice(int(share * count), count - int(share * count))
    with np.errstate(invalid="ignore", over="ignore"):
        resampled = ordered[_resamples(count)[:, middle]].mean(axis=1)
        found = _interval(ordered[middle].mean(), resampled, count)
    if count >= _ENOUGH_RUNS or not np.isfinite(samples).all():
        return found
    # Resampling never leaves the range of the runs, and that of three misses one time in four.
    student = Interval.of_mean(samples)
    return Interval(found.estimate, min(found.low, student.low), max(found.high, student.high))


def chance_of_more(first: np.ndarray, second: np.ndarray) -> float:
    """The probability that a draw from `first` exceeds one from `second`. A tie counts half."""
    return float(np.mean(sum(_ranks(first, np.sort(second)))) / (2 * len(second)))


def chance_interval(first: np.ndarray, second: np.ndarray) -> Interval:
    """`chance_of_more`, with both samples drawn again."""
    rng, ranks = np.random.default_rng(0), _ranks(first, np.sort(second))
    resampled = np.empty(_resample_count(max(len(first), len(second))))
    for number in range(len(resampled)):
        drawn = np.bincount(rng.integers(len(second), size=len(second)), minlength=len(second))
        below, picks = np.append(0, drawn.cumsum()), rng.integers(len(first), size=len(first))
        resampled[number] = np.mean(below[ranks[0][picks]] + below[ranks[1][picks]])
    fewest = min(len(first), len(second))
    found = _interval(chance_of_more(first, second), resampled / (2 * len(second)), fewest)
    # Where one side won every time, resampling sees no doubt. So few runs cannot rule it out.
    surest = 0.025 ** (1 / fewest)
    low, high = np.clip(found.low, 0, surest), np.clip(found.high, 1 - surest, 1)
    return Interval(found.estimate, float(low), float(high))


def _ranks(values: np.ndarray, ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many of `ordered` each value beats, and how many it beats or ties."""
    slack = np.where(np.isfinite(values), _TIE * np.abs(values), 0.0)
    return ordered.searchsorted(values - slack), ordered.searchsorted(values + slack, "right")


def _resample_count(count: int) -> int:
    return min(max(20_000_000 // count, 200), 2000)


@functools.lru_cache(maxsize=2)
def _resamples(count: int) -> np.ndarray:
    """Rows of positions drawn with replacement. They are sorted, so what they pick is too."""
    shape = _resample_count(count), count
    return np.sort(np.random.default_rng(0).integers(count, size=shape, dtype=np.int32))


def _interval(estimate: float, resampled: np.ndarray, count: int) -> Interval:
    """The percentile interval, widened as Student's is, since few runs understate the spread."""
    from scipy.special import ndtr, stdtrit

    if count < 2:
        return Interval(float(estimate), -np.inf, np.inf)
    tail = ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025))
    ordered, cut = np.sort(resampled), int(tail * len(resampled))
    return Interval(float(estimate), float(ordered[cut]), float(ordered[-1 - cut]))


def band(runs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Over axis 1, leaving out NaN: the count, the mean and Student's 95% interval for it."""
    from scipy.special import stdtrit

    count = np.sum(~np.isnan(runs), axis=1)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        centre = np.nansum(runs, axis=1) / count
        variance = np.nansum((runs - centre[:, None]) ** 2, axis=1) / (count - 1)
        half = stdtrit(count - 1, 0.975) * np.sqrt(variance / count)
        return count, centre, centre - half, centre + half
