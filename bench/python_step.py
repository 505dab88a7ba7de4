"""What a step costs from Python, on the graph of `plait bench tiny`.

PYTHONPATH=build/python build/python-tools/bin/python bench/python_step.py
"""

import statistics
import timeit

import numpy as np

import plait

BATCH, ROUNDS, CALLS = 4, 50, 2000


def main() -> None:
    graph, x = plait.Graph(), np.random.default_rng(0).standard_normal((BATCH, 8), np.float32)
    error = plait.linear(graph / "fc", graph.input("x", "f32", x.shape), 4) - 1
    loss = (error * error).mean()
    loss.minimize(plait.ADAMW(weight_decay=1e-4))
    loss.output("loss")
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
