"""The pooled CNN4 trains on patches, which must show the cell that makes a tile positive."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from cytotriage.training.patch_dataset import PatchDataset, reddest_patches

RED, BROWN, BLUE = (200, 60, 90), (150, 100, 60), (60, 70, 150)


def tile_with(nucleus_px):
    tile = np.full((384, 384, 3), 230, np.uint8)
    for centre_px, radius_px, colour in ((190, 280), 90, BROWN), ((60, 60), 50, BLUE), (nucleus_px, 8, RED):
        cv2.circle(tile, centre_px, radius_px, colour, cv2.FILLED)
    return tile


@pytest.mark.parametrize("nucleus_px", [(3, 380), (200, 100), (190, 280)])
def test_a_small_red_nucleus_is_shown_whole_beside_a_large_brown_cell(nucleus_px):
    mosaic = reddest_patches(tile := tile_with(nucleus_px), np.random.default_rng(0))
    assert mosaic.shape == (128, 128, 3)
    assert (mosaic == RED).all(axis=2).sum() >= (tile == RED).all(axis=2).sum() > 0
    assert (mosaic == BROWN).all(axis=2).any()


def test_patches_are_standardised_as_their_whole_tile_is_and_some_batches_are_whole():
    tile, rng = tile_with((200, 100)), np.random.default_rng(0)
    kernel = rng.normal(size=(1, 1, 3, 3))
    tiles = SimpleNamespace(steps=12, held_out_labels=[], batches=lambda _: [(tile[None], [[1]])] * 12)
    *mosaics, whole = (inputs[0] for inputs, _ in PatchDataset(tiles, kernel).batches(rng))
    expected = (tile - tile.mean(axis=(0, 1))) / 255 @ kernel[0, 0]
    assert np.allclose(whole, expected, atol=1e-4)
    assert {mosaic.shape for mosaic in mosaics} == {(128, 128, 3)}
    assert np.isclose(mosaics[0], expected[100, 200], atol=1e-4).all(axis=2).any()
