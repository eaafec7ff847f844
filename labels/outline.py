"""Draws each labelled cell's outline with SAM 2.1, and writes it back into real-images.jsonl. See README.md."""

import argparse
import json
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from transformers import Sam2Config, Sam2Model

LABELS = Path(__file__).with_name("real-images.jsonl")
TEACHER = "facebook/sam2.1-hiera-tiny"
SIDE_PX = 512  # half of the teacher's own size, which is five times faster
MEAN, SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MIN_CONFIDENCE, MIN_SOLIDITY, MAX_DIAMETER_UM = 0.7, 0.86, 80
COARSEST_MPP = 0.6
MIN_SMALL_CELL_UM, MIN_SQUAMOUS_CELL_UM = 8, 16


def load_teacher() -> Sam2Model:
    config = Sam2Config.from_pretrained(TEACHER)
    config.prompt_encoder_config.image_size = SIDE_PX
    config.vision_config.backbone_config.image_size = [SIDE_PX] * 2
    config.vision_config.backbone_feature_sizes = [[SIDE_PX // stride] * 2 for stride in (4, 8, 16)]
    return Sam2Model.from_pretrained(TEACHER, config=config).eval()


def outline_cells(teacher: Sam2Model, pixels: np.ndarray, cells: list[dict], mpp: float) -> None:
    height, width = pixels.shape[:2]
    glass = np.percentile(pixels[::4, ::4].reshape(-1, 3), 95, axis=0)
    image = (cv2.resize(pixels, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA) / glass).clip(0, 1)
    points = np.array([prompt(cell, mpp) for cell in cells]) * SIDE_PX / (width, height)
    with torch.inference_mode(), torch.autocast("cpu"):
        answer = teacher(
            torch.tensor((image - MEAN) / SPREAD, dtype=torch.float32).permute(2, 0, 1)[None],
            input_points=torch.tensor(points, dtype=torch.float32)[None],
        )
    masks, confidences = answer.pred_masks[0].float().numpy(), answer.iou_scores[0].float().numpy()
    for cell, options, scores in zip(cells, masks, confidences, strict=True):
        best_first = [options[index] for index in np.argsort(-scores) if scores[index] >= MIN_CONFIDENCE]
        whole = (cv2.resize(logits, (width, height)) > 0 for logits in best_first)
        alone = (mask for mask in whole if sum(mask[each["y_px"], each["x_px"]] for each in cells) == 1)
        outlines = (plausible_outline(mask, cell, mpp) for mask in alone)
        cell["outline_px"] = next(filter(None, outlines), [])


def prompt(cell: dict, mpp: float) -> np.ndarray:
    """The nucleus and three points around it. Given the nucleus alone, the teacher outlines only that."""
    angles, radius_um = np.radians([90, 210, 330]), 8 if cell["is_squamous"] else 3
    ring = radius_um / mpp * np.column_stack([np.cos(angles), np.sin(angles)])
    return np.vstack([(0, 0), ring]) + np.array([cell["x_px"], cell["y_px"]])


def plausible_outline(mask: np.ndarray, cell: dict, mpp: float) -> list[int]:
    """Returns x, y, x, y... if the mask is one whole, compact cell. It may instead be a nucleus or a group."""
    smallest_um = MIN_SQUAMOUS_CELL_UM if cell["is_squamous"] else MIN_SMALL_CELL_UM
    for contour in cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        area_px = cv2.contourArea(contour)
        if (
            cv2.pointPolygonTest(contour, (cell["x_px"], cell["y_px"]), measureDist=False) > 0
            and min(x, y, mask.shape[1] - x - width, mask.shape[0] - y - height) > 1
            and smallest_um < 2 * (area_px / np.pi) ** 0.5 * mpp < MAX_DIAMETER_UM
            and area_px > MIN_SOLIDITY * cv2.contourArea(cv2.convexHull(contour))
        ):
            return cv2.approxPolyDP(contour, 0.6 / mpp, closed=True).ravel().tolist()
    return []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="the folder that the table's paths start from")
    images, teacher = parser.parse_args().images, load_teacher()
    rows = [json.loads(line) for line in LABELS.read_text().splitlines()]
    for done, row in enumerate(rows, start=1):
        if row["cells"] and row["mpp"] <= COARSEST_MPP:
            pixels = cv2.imread(str(images / row["image"]), cv2.IMREAD_COLOR_RGB)
            outline_cells(teacher, pixels, row["cells"], row["mpp"])
            print(f"{done} of {len(rows)}", end="\r", file=sys.stderr)
    LABELS.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))


if __name__ == "__main__":
    main()
