#!/usr/bin/env python3
"""Fits the polynomials of fusion/elementary.c and prints them as C. Needs mpmath."""

from collections.abc import Callable, Sequence

import mpmath as mp

Function = Callable[[mp.mpf], mp.mpf]

mp.mp.dps = 90
POINTS, ROUNDS = 160, 12


def solve(xs: list[mp.mpf], ys: list[mp.mpf], weights: list[mp.mpf], powers: range) -> list[mp.mpf]:
    """Weighted least squares over the given powers of x."""
    moments, targets, column = [], [], list(weights)
    for _ in range(2 * powers[-1] + 1):
        moments.append(mp.fsum(column))
        targets.append(mp.fdot(column, ys))
        column = [c * x for c, x in zip(column, xs, strict=True)]
    gram = mp.matrix([[moments[i + j] for j in powers] for i in powers])
    return list(mp.lu_solve(gram, [targets[i] for i in powers]))


def fit(
    function: Function, effect: Function, low: float, high: float, count: int, bits: int
) -> tuple[list[mp.mpf], mp.mpf]:
    """Lawson's iteration for the least maximum of effect(x) * error(x). Coefficients are rounded
    one at a time, so that the later ones make up for the earlier."""
    xs = [low + (high - low) * mp.sin(mp.pi * (i + 0.5) / (2 * POINTS)) ** 2 for i in range(POINTS)]
    ys, effects = [function(x) for x in xs], [effect(x) for x in xs]
    weights = [e * e for e in effects]

    def errors(terms: list[mp.mpf]) -> list[mp.mpf]:
        return [
            abs(e * (mp.polyval(terms[::-1], x) - y))
            for x, y, e in zip(xs, ys, effects, strict=True)
        ]

    for _ in range(ROUNDS):
        weights = [
            w * e
            for w, e in zip(weights, errors(solve(xs, ys, weights, range(count))), strict=True)
        ]
        total = mp.fsum(weights)
        weights = [w / total for w in weights]
    terms, rest = [], ys
    for power in range(count):
        exact = solve(xs, rest, weights, range(power, count))[0]
        with mp.workprec(bits):
            terms.append(+exact)
        rest = [y - terms[-1] * x**power for x, y in zip(xs, rest, strict=True)]
    return terms, max(errors(terms))


def atanh_tail(z: mp.mpf) -> mp.mpf:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def show(title: str, bits: int, erf_limit: float, counts: Sequence[int]) -> None:
    """Each fit has a function, its effect on the result's relative error, and its range."""
    fits: dict[str, tuple[Function, Function, float, float]] = {
        "exp": (lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.expm1(r), -0.347, 0.347),
        "log": (atanh_tail, lambda z: z / 2, 0, 0.0295),
        "sin": (lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z, lambda z: z, 0, 0.63),
        "cos": (lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z, 0, 0.63),
        "erf": (
            lambda a: mp.log(mp.erfc(a)) / a,
            lambda a: a * mp.erfc(a) / mp.erf(a),
            0,
            erf_limit,
        ),
    }
    print(f"/* {title} */")
    for (name, problem), count in zip(fits.items(), counts, strict=True):
        terms, error = fit(*problem, count, bits)
        digits = ", ".join(f"{float(t):.{9 if bits == 24 else 17}g}" for t in terms)
        print(f".{name} = POLYNOMIAL({digits}), /* {float(error * 2**bits):.2f} ulp */")


if __name__ == "__main__":
    show("f32", 24, 4, (5, 3, 3, 4, 8))
    show("f64", 53, 6, (10, 7, 6, 7, 24))
