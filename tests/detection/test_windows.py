"""Windows are read and scored together for speed, which must change nothing."""

import numpy as np
import simplejpeg

from cytotriage.detection.colours import SlideColours
from cytotriage.detection.geometry import TILE_PX, Frame, grown
from cytotriage.detection.models.bundle import shipped_bundle
from cytotriage.detection.scoring import Scorer
from cytotriage.detection.survey import survey_slide
from cytotriage.detection.tiling import MARGIN_PX, Target, cut_windows, plan_band
from cytotriage.slides import Box, open_slide
from tests.slides import builders


def test_the_whole_tiles_under_one_segment_come_in_several_batches_from_one_decoding(tmp_path, monkeypatch):
    path = builders.ndpi(tmp_path / "s.ndpi", builders.picture(4096, 4 * TILE_PX, grain_px=64))
    cores = [Box(x * TILE_PX, y * TILE_PX, TILE_PX, TILE_PX) for x in range(10) for y in range(4)]
    decode, decoded = simplejpeg.decode_jpeg, []
    with open_slide(path) as slide:
        expected = slide.read([grown(core, MARGIN_PX) for core in cores])
        monkeypatch.setattr(simplejpeg, "decode_jpeg", lambda *a, **k: decoded.append(decode(*a, **k)) or decoded[-1])
        targets = [Target(core, 0, True) for core in reversed(cores)]
        batches = [*cut_windows(slide, Frame.of(slide.info), SlideColours((255, 255, 255)), targets)]
    assert [*map(len, batches)] == [16, 16, 8]
    assert sum(pixels.size for pixels in decoded) == 4096 * 4 * TILE_PX * 3
    for window, core, region in zip((window for batch in batches for window in batch), cores, expected, strict=True):
        assert window.target.core == core
        assert np.array_equal(window.pixels, region.pixels)


def test_a_window_gives_the_same_cells_alone_as_among_others_of_its_size(simulated):
    path, _ = simulated(diameter_mm=1.2, cells=250, ds_cells=20, single_stain_fraction=0.1)
    scorer = Scorer(shipped_bundle())
    with open_slide(path) as slide:
        frame = Frame.of(slide.info)
        colours = survey_slide(slide, frame).colours
        targets = plan_band(slide, frame, colours, frame.bands[0], exhaustive=False, whole_tiles=False).targets
        (windows,) = cut_windows(slide, frame, colours, [target for target in targets if target.is_candidate])
    together = scorer.score(windows, colours).detections
    alone = [detection for window in windows for detection in scorer.score([window], colours).detections]
    assert len({window.pixels.shape for window in windows}) < len(windows)
    assert len(together) > 10
    np.testing.assert_allclose(together, alone, atol=1e-3)
