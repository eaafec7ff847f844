"""Small slide files, written where possible by other libraries than the one under test, and ways to damage them."""

import struct

import cv2
import imagecodecs
import numpy as np
import openslide
import pytest
import simplejpeg
import tifffile
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate, encapsulate_extended

from cytotriage.common.errors import RefusedError
from cytotriage.slides import Box, open_slide
from cytotriage.slides.writers import write_ndpi, write_svs

MPP = 0.46
PX_PER_CM = {"resolution": (10_000 / MPP, 10_000 / MPP), "resolutionunit": "centimeter"}


def picture(width, height, seed=0, grain_px=16):
    """Smooth and coloured, and unlike itself when shifted."""
    coarse = np.random.default_rng(seed).integers(40, 250, (height // grain_px + 2, width // grain_px + 2, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def shrunk(pixels, factor):
    size = pixels.shape[1] // factor, pixels.shape[0] // factor
    return cv2.resize(pixels[: size[1] * factor, : size[0] * factor], size, interpolation=cv2.INTER_AREA)


def difference(first, second):
    assert first.shape == second.shape
    return cv2.absdiff(first, second).mean()


def _write(writer, path, planes, **options):
    height, width, _ = planes[0].shape
    options = {"mpp": MPP} | options
    writer(path, lambda plane, y, rows: planes[plane][y : y + rows], width_px=width, height_px=height, **options)
    return path


def ndpi(path, *planes, **options):
    return _write(write_ndpi, path, planes, **options)


def svs(path, pixels, **options):
    return _write(write_svs, path, [pixels], **options)


def tiff(path, *images, bigtiff=False, byteorder="<", **options):
    options = {"tile": (128, 128), "compression": "jpeg", "metadata": None} | PX_PER_CM | options
    with tifffile.TiffWriter(path, bigtiff=bigtiff, byteorder=byteorder) as writer:
        for index, image in enumerate(images):
            writer.write(image, **options, subfiletype=int(index > 0))
    return path


def ome_tiff(path, *planes, **metadata):
    options = {"tile": (128, 128), "compression": "zlib", "photometric": "rgb"}
    metadata = {"axes": "ZYXS", "PhysicalSizeX": MPP, "PhysicalSizeY": MPP} | metadata
    with tifffile.TiffWriter(path, ome=True) as writer:
        writer.write(np.stack(planes), subifds=1, metadata=metadata, **options)
        writer.write(np.stack([shrunk(plane, 4) for plane in planes]), subfiletype=1, **options)
    return path


def tiles_of(pixels, side=128):
    """Keyed by (x, y). The image's sides are multiples of `side`."""
    height, width, _ = pixels.shape
    return {(x, y): pixels[y : y + side, x : x + side] for y in range(0, height, side) for x in range(0, width, side)}


def item(**fields):
    dataset = Dataset()
    dataset.update(fields)
    return dataset


def dicom(
    path, *planes, downsample=1, keep=None, frames=slice(None), table="basic", coding=None, depth_um=None, **fields
):
    """TILED_FULL, or TILED_SPARSE with the tiles that `keep(x, y)` accepts. Planes are 2 µm apart."""
    placed = [(x, y, z, tile) for z, plane in enumerate(planes) for (x, y), tile in tiles_of(plane).items()]
    placed = [frame for frame in placed if not keep or keep(*frame[:2])][frames]
    spacing = item(PixelSpacing=[round(MPP * downsample / 1000, 8)] * 2, SpacingBetweenSlices=0.002)
    dataset = item(
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        SOPInstanceUID=uid.generate_uid(entropy_srcs=[path.name]),
        SeriesInstanceUID="1.2.3",
        ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
        if downsample == 1
        else ["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED"],
        DimensionOrganizationType="TILED_SPARSE" if keep else "TILED_FULL",
        TotalPixelMatrixColumns=planes[0].shape[1],
        TotalPixelMatrixRows=planes[0].shape[0],
        TotalPixelMatrixFocalPlanes=len(planes),
        NumberOfFrames=len(placed),
        Rows=128,
        Columns=128,
        SamplesPerPixel=3,
        PlanarConfiguration=0,
        PixelRepresentation=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PhotometricInterpretation="YBR_FULL_422",
        SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[spacing])],
    )
    if keep:
        positions = [
            item(
                ColumnPositionInTotalImagePixelMatrix=x + 1,
                RowPositionInTotalImagePixelMatrix=y + 1,
                ZOffsetInSlideCoordinateSystem=2 * z + (depth_um(x, y) if depth_um else 0),
            )
            for x, y, z, _ in placed
        ]
        dataset.PerFrameFunctionalGroupsSequence = [item(PlanePositionSlideSequence=[place]) for place in positions]
    syntax, encode = coding or (uid.JPEGBaseline8Bit, lambda tile: simplejpeg.encode_jpeg(tile, 90, "RGB", "422"))
    encoded = [encode(np.ascontiguousarray(tile)) for *_, tile in placed]
    if table == "extended":
        dataset.PixelData, dataset.ExtendedOffsetTable, dataset.ExtendedOffsetTableLengths = encapsulate_extended(
            encoded
        )
    else:
        dataset.PixelData = encapsulate(encoded, 2 if table == "fragments" else 1, has_bot=table != "none")
    dataset.update(fields)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def jpeg_2000(tile, **options):
    return imagecodecs.jpeg2k_encode(np.ascontiguousarray(tile), codecformat="j2k", **options)


def aperio_jpeg_2000(path, *images, encode=jpeg_2000, compression=33005):
    options = {"dtype": "uint8", "tile": (128, 128), "compression": compression, "photometric": "rgb", "metadata": None}
    with tifffile.TiffWriter(path) as writer:
        for image in images:
            tiles = map(encode, tiles_of(image).values())
            writer.write(tiles, shape=image.shape, description=f"Aperio |MPP = {MPP}", **options)
    return path


def vms(path, pixels, layers=1):
    """Hamamatsu's older format: an INI file that names JPEG files."""
    for suffix, image in (".jpg", pixels), ("_map.jpg", shrunk(pixels, 8)):
        sampling = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
        options = [*sampling, cv2.IMWRITE_JPEG_RST_INTERVAL, 8]
        cv2.imwrite(str(path.with_name(path.stem + suffix)), image[..., ::-1], options)
    height_nm, width_nm = (round(side * MPP * 1000) for side in pixels.shape[:2])
    path.write_text(
        f"[Virtual Microscope Specimen]\nNoLayers={layers}\nNoJpegColumns=1\nNoJpegRows=1\nImageFile={path.stem}.jpg\n"
        f"MapFile={path.stem}_map.jpg\nPhysicalWidth={width_nm}\nPhysicalHeight={height_nm}\n"
    )
    return path


def leica(path, *regions):
    """A macro image of 1,000 px of glass, and for each region the options of `image`. Picture n is in directory n."""
    sides_px = []

    def image(side_px=256, view_px=256, offset_px=300, planes=1, objective=20, light="brightfield"):
        dimensions = "".join(
            f'<dimension sizeX="{side_px}" sizeY="{side_px}" r="0" z="{z}" ifd="{len(sides_px) + z}"/>'
            for z in range(planes)
        )
        sides_px.extend([side_px] * planes)
        size_nm, offset_nm = view_px * 460, offset_px * 460
        return (
            f'<image name="a"><creationDate>2020</creationDate><device model="m" version="1"/>'
            f"<pixels>{dimensions}</pixels>"
            f'<view sizeX="{size_nm}" sizeY="{size_nm}" offsetX="{offset_nm}" offsetY="{offset_nm}"/><scanSettings>'
            f"<objectiveSettings><objective>{objective}</objective></objectiveSettings><illuminationSettings>"
            f"<illuminationSource>{light}</illuminationSource></illuminationSettings></scanSettings></image>"
        )

    description = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        '<collection sizeX="460000" sizeY="460000"><barcode>QzI2LTE=</barcode>'
        + image(512, 1000, 0)
        + "".join(image(**region) for region in regions)
        + "</collection></scn>"
    )
    with tifffile.TiffWriter(path) as writer:
        for seed, side_px in enumerate(sides_px):
            pixels = picture(side_px, side_px, seed)
            writer.write(pixels, tile=(128, 128), description=description, metadata=None, **PX_PER_CM)
    return path


def pages(path):
    with tifffile.TiffFile(path, is_ndpi=path.suffix == ".ndpi") as file:
        return list(file.pages)


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)
    return path


def cut(path, length):
    path.write_bytes(path.read_bytes()[:length])
    return path


def segment_range(path, index, page=0):
    found = pages(path)[page]
    return found.dataoffsets[index], found.databytecounts[index]


def zero_segment(path, index, page=0):
    offset, length = segment_range(path, index, page)
    return overwrite(path, offset, bytes(length))


def set_tag(path, code, value, page=0, field_offset=8):
    """Replace a word of a classic directory entry: the value, or with `field_offset=4` the count."""
    return overwrite(path, pages(path)[page].tags[code].offset + field_offset, struct.pack("<I", value))


def set_next_directory(path, page, offset):
    found = pages(path)[page]
    return overwrite(path, found.offset + 2 + 12 * len(found.tags), struct.pack("<I", offset))


def read_all(slide, downsample=1, plane=0):
    box = Box(0, 0, slide.info.width_px // downsample, slide.info.height_px // downsample)
    return slide.read([box], downsample=downsample, plane=plane)[0]


def openslide_pixels(path, box=None, downsample=1):
    with openslide.OpenSlide(path) as reference:
        level = reference.get_best_level_for_downsample(downsample * 1.01)
        x, y, *size = box or (0, 0, *reference.level_dimensions[level])
        return np.asarray(reference.read_region((x * downsample, y * downsample), level, size).convert("RGB"))


def refusal(source, **options):
    with pytest.raises(RefusedError) as caught:
        open_slide(source, **options).close()
    return caught.value


def mask_of(boxes, shape):
    mask = np.zeros(shape[:2], bool)
    for x, y, width, height in boxes:
        mask[y : y + height, x : x + width] = True
    return mask
