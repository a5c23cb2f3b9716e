"""The binomial distribution, without the slow import of scipy.stats."""

from bisect import bisect_left


def chance_above(count: int, n: int, rate: float) -> float:
    """The chance of more than `count` successes in n trials."""
    from scipy.special import betainc

    if not 0 <= count < n:
        return float(count < 0)
    return float(betainc(count + 1, n - count, rate))


def most_successes(n: int, rate: float, tail: float) -> int:
    """The least count that n trials exceed with a chance of at most `tail`."""
    return bisect_left(range(n), True, key=lambda count: chance_above(count, n, rate) <= tail)
