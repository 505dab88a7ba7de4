"""Detections, from NMS to their score."""

from typing import Any

import numpy as np

import plait

BOXES = np.array([[[0, 0, 4, 4], [0, 0, 4, 3], [5, 5, 9, 9]]], np.float32)
TRUTH = plait.Objects(boxes=BOXES[:, ::2], classes=[[1, 0]])


def test_what_nms_gives_can_be_scored() -> None:
    graph = plait.Graph()
    scores = graph.constant(np.array([[[0, 0.9], [0, 0.8], [0, 0.7]]], np.float32))
    for name, field in vars(plait.nms(graph.constant(BOXES), scores, 3, floor=0)).items():
        field.output(name)
    plan = graph.compile(plait.Store(), device="reference")
    plan.step()
    assert plan["indices"].tolist() == [[0, 2, -1]]
    found = plait.Objects(boxes=plan["boxes"], scores=plan["scores"], classes=plan["classes"])
    assert plait.average_precision(found, TRUTH) == 0.5
    assert plait.average_precision(found, TRUTH, only_class=1) == 1


def test_present_may_be_left_out(plan_of: Any) -> None:
    plan = plan_of(lambda x: plait.match_anchors(x[0], x[:, :1], high=0.8), BOXES.shape)
    plan.step(x=BOXES)
    assert plan["y"].tolist() == [[0, plait.IGNORED, plait.BACKGROUND]]


def test_arrays_that_do_not_fit_are_refused(refused: Any) -> None:
    found = plait.Objects(boxes=BOXES, scores=[[1, 1, 1]], classes=[[0, 0, 0]])
    with refused("SHAPE", "overlaps"):
        plait.average_precision(found, TRUTH, overlaps=np.ones((1, 2, 3)))
    with refused("SHAPE", "boxes"):
        plait.average_precision(plait.Objects(boxes=BOXES, classes=[[0]]), TRUTH)
    with refused("CLASSES", "integers"):
        plait.average_precision(found, plait.Objects(boxes=BOXES, classes=[[0, 0.5, 1]]))
    with refused("ARGUMENT", "no scores"):
        plait.average_precision(TRUTH, TRUTH)
