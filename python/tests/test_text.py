"""The tokenizer, and the calls that take texts."""

import gzip
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import plait

REFERENCE = plait.COMPILE(device="reference")


def test_strings_become_an_array(tmp_path: Path, refused: Any) -> None:
    path = tmp_path / "merges.gz"
    path.write_bytes(gzip.compress(b"#version: 0.2\nh i</w>\n"))
    tokenizer = plait.Tokenizer(path)
    assert (tokenizer.vocabulary, plait.Tokenizer().vocabulary) == (515, 514)
    assert tokenizer(["Hi", "h\0i hi hi"], 4).tolist() == [[513, 512, 514, 0], [513, 512, 512, 514]]
    assert tokenizer("hi").shape == (1, 77) and tokenizer([]).shape == (0, 77)
    assert np.array_equal(tokenizer("\ud83d\ude00 \udc80"), tokenizer("\U0001f600 \ufffd"))

    with refused("ARGUMENT", "context is 1"):
        tokenizer("hi", 1)
    for damaged in (path.read_bytes()[:-9], b""):
        path.write_bytes(damaged)
        with refused("FORMAT"):
            plait.Tokenizer(path)


def test_prompts_choose_the_nearest_class(refused: Any) -> None:
    recipe = replace(plait.recipe_defaults("clip", "mlp", height=4, width=4), settings={})
    images = np.random.default_rng(0).integers(256, size=(9, 1, 4, 4), dtype=np.uint8)
    store, prompts = plait.Store(), plait.Tokenizer()(["a", "b c", "d e f"], 32)
    seen = plait.recipe_project_images(recipe, store, images, compile=REFERENCE)
    read = plait.recipe_project_texts(recipe, store, prompts, compile=REFERENCE)
    classes = plait.recipe_zero_shot(recipe, store, images, prompts, [2, 0, 1], compile=REFERENCE)
    assert list(classes) == list((seen @ read[[1, 2, 0]].T).argmax(1))

    with refused("SHAPE", "[count, 32]"):
        plait.recipe_project_texts(recipe, store, prompts[:, :9])
    with refused("SHAPE", "labels"):
        plait.recipe_zero_shot(recipe, store, images, prompts, [0, 1])
    with refused("ARGUMENT", "no text encoder"):
        plait.recipe_project_texts(replace(recipe, method="byol"), store, prompts)
