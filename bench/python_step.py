"""What a step costs from Python, on a graph that does next to no work.

PYTHONPATH=build/python build/python-tools/bin/python bench/python_step.py
"""

import statistics
import timeit

import numpy as np

import plait

ROUNDS, CALLS = 50, 2000


def main() -> None:
    graph, x = plait.Graph(), np.ones(16, np.float32)
    total = (graph / "tiny").state("total", "f32", x.shape)
    total.assign(total + graph.input("x", "f32", x.shape))
    total.sum().output("loss")
    plan = graph.compile(plait.Store(), device="cpu")
    plan.bind("x", x)
    cases = {
        "step": plan.step,
        "step, read": lambda: (plan.step(), plan["loss"]),
        "bind, step, read": lambda: (plan.step(x=x), plan["loss"]),
    }
    for name, case in cases.items():
        seconds = statistics.median(timeit.repeat(case, number=CALLS, repeat=ROUNDS))
        print(f"{name:18}{seconds / CALLS * 1e6:6.2f} µs")


if __name__ == "__main__":
    main()
