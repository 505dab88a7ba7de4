"""Recipes, and the other calls that take whole data sets."""

from dataclasses import replace
from typing import Any

import numpy as np

import plait

REFERENCE = plait.COMPILE(device="reference")


def test_settings_are_a_dictionary(refused: Any) -> None:
    recipe = plait.recipe_defaults("moco", None, image_count=40, batch=4, channels=3)
    assert 4 <= recipe.settings["queue"] <= 40
    assert recipe.mean == (0.485, 0.456, 0.406)

    graph = plait.Graph()
    graph.recipe_step(replace(recipe, settings={"queue": 13}, mean=0.5))
    shapes = [state.tensor.shape for state in graph.scope_root().states()]
    assert (13, recipe.projection) in shapes

    with refused("ARGUMENT", "qeueu"):
        plait.Graph().recipe_step(replace(recipe, settings={"qeueu": 13}))
    with refused("ARGUMENT", "must be a number"):
        plait.Graph().recipe_step(replace(recipe, settings={"queue": "long"}))
    with refused("LENGTH"):
        plait.Graph().recipe_step(replace(recipe, mean=(0.5, 0.5)))


def test_a_classifier_learns_from_labels(refused: Any) -> None:
    labels = np.array([0, 1, 1, 0], np.int32)
    images = np.broadcast_to(
        200 * labels.astype(np.uint8)[:, None, None, None], (4, 1, 4, 4)
    ).copy()
    recipe = plait.recipe_defaults("supervised", None, height=4, width=4, batch=4, classes=2)
    recipe = replace(recipe, image_count=4, depth=1, lr=0.03)
    graph, store = plait.Graph(), plait.Store()
    graph.recipe_step(recipe)
    plan = graph.compile(store, device="reference")
    for epoch in range(20):
        order = plait.recipe_start_epoch(recipe, store, images, epoch, [3, 1, 2, 0])
        plan.step(images=images[order], labels=labels[order])
    assert list(plait.recipe_classify(recipe, store, images, compile=REFERENCE)) == list(labels)

    with refused("LENGTH", "image_count"):
        plait.recipe_start_epoch(recipe, store, images[:2], 0, [0, 1])
    with refused("ARGUMENT", "no classifier"):
        plait.recipe_classify(replace(recipe, method="byol", settings={}), store, images)


def test_features_come_as_a_struct() -> None:
    graph = plait.Graph()
    images = graph.input("x", "f32", (2, 1, 8, 8))
    features = plait.backbone_features(graph / "net", "tiny-conv", images, depth=2)
    assert [stage.shape for stage in features.stages] == [(2, 16, 4, 4), (2, 32, 2, 2)]


def test_points_are_clustered_and_whitened(refused: Any) -> None:
    points = [[0, 0], [0, 1], [9, 0], [9, 1]]
    centres, labels = plait.kmeans(points, 2, start=[[1, 0], [8, 0]], compile=REFERENCE)
    assert (centres.tolist(), list(labels)) == ([[0, 0.5], [9, 0.5]], [0, 0, 1, 1])
    assert np.allclose(plait.whiten(points, 2, compile=REFERENCE).var(0, ddof=1), 1)
    with refused("PROTOTYPES"):
        plait.kmeans(points, 5)
    with refused("SHAPE", "start"):
        plait.kmeans(points, 2, start=[[0, 0]])


def test_an_optional_tensor_may_be_none() -> None:
    graph = plait.Graph()
    mixed = plait.random_cutmix(graph / "mix", graph.input("x", "f32", (2, 1, 4, 4)), None, 1)
    assert (mixed.images.shape, mixed.labels) == ((2, 1, 4, 4), None)
