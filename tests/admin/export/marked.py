"""Slides with a marker in every place that could identify a patient."""

import struct

import cv2
import imagecodecs
import numpy as np
import simplejpeg
import tifffile
from PIL import ImageCms

from cytotriage.slides.decoding.jpeg import JpegHeader
from cytotriage.slides.formats.tiff_tags import BARCODE_TAGS, FieldType, Tag
from cytotriage.slides.writers import directories as written
from cytotriage.slides.writers.ndpi import image_entries
from tests.slides.builders import MPP, PX_PER_CM, picture, shrunk, tiles_of

WORD = "ZQXJANEDOE"
MARK = WORD.encode()
DATE = "1987:06:05 04:03:02"
SIDE_PX = 1024
# Document name, description, make, model, page name, software, artist, computer, XMP, copyright, and private ones.
_TEXT_TAGS = (269, 270, 271, 272, 285, 305, 315, 316, 700, 33432, 65434, 65442, 65449, 65500)


def traces_in(content):
    spellings = [WORD.encode(coding) for coding in ("ascii", "utf-16-be", "utf-16-le")]
    return [each for each in [*spellings, DATE[:10].encode()] if each.lower() in content.lower()]


def segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def marked_jpeg(stream):
    thumbnail = segment(0xE0, b"JFIF\0\1\1\0\0\1\0\1\4\1" + MARK + b"..")
    others = [segment(code, b"Exif\0\0" + MARK) for code in (0xE0, 0xE1, 0xE2, 0xED, 0xFE)]
    return b"".join([stream[:2], thumbnail, *others, stream[2:-2], segment(0xFE, MARK), stream[-2:], MARK])


def marked_jpeg_2000(pixels):
    stream, comment = imagecodecs.jpeg2k_encode(pixels, level=35, codecformat="j2k"), segment(0x64, b"\0\1" + MARK)
    tile = stream.index(b"\xff\x90\x00\x0a")
    length = struct.pack(">I", int.from_bytes(stream[tile + 6 : tile + 10]) + len(comment))
    head = stream[tile : tile + 6] + length + stream[tile + 10 : tile + 12]
    return stream[:tile] + comment + head + comment + stream[tile + 12 :]


def marked_profile(kind="matrix"):
    """It swaps red and blue, so that a copy which lost it would show."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    listed = struct.iter_unpack(">4sII", srgb[132 : 132 + 12 * srgb[131]])
    tags = {name: srgb[offset : offset + length] for name, offset, length in listed}
    tags[b"rXYZ"], tags[b"bXYZ"] = tags[b"bXYZ"], tags[b"rXYZ"]
    grid = np.random.default_rng(0).integers(0, 120, 8 * 3 * 2, np.uint8).tobytes()
    unit, line, curves = (np.eye(3) * 65536).astype(">i4").tobytes(), b"\0\0\xff\xff" * 3, (b"curv" + bytes(8)) * 3
    gap = MARK + b".."
    if kind == "mft2":
        tags[b"A2B0"] = b"mft2\0\0\0\0\3\3\2\0" + unit + b"\0\2\0\2" + line + grid + line
    elif kind == "mft1":
        tags[b"A2B0"] = b"mft1\0\0\0\0\3\3\2\0" + unit + bytes(range(256)) * 3 + grid[:24] + bytes(range(256)) * 3
    elif kind == "mAB":
        head = b"mAB \0\0\0\0\3\3\0\0" + struct.pack(">5I", 44, 0, 0, 92, 44)
        tags[b"A2B0"] = head + gap + curves + gap + b"\2\2\2" + bytes(13) + b"\2\0\0\0" + grid
    elif kind == "floating":
        matrix = b"matf\0\0\0\0\0\3\0\3" + (np.eye(4, 3) / 2).astype(">f4").tobytes()
        tags[b"D2B0"] = b"mpet\0\0\0\0\0\3\0\3" + struct.pack(">3I", 1, 24, len(matrix)) + matrix
    name = WORD.encode("utf-16-be")
    tags[b"desc"] = tags[b"dmnd"] = struct.pack(">4s4xII4sII", b"mluc", 1, 12, b"enUS", len(name), 28) + name
    tags[b"cprt"] = tags[b"priv"] = b"text\0\0\0\0" + gap
    table, contents, start = b"", b"", 132 + 12 * len(tags)
    for tag, content in tags.items():
        table += struct.pack(">4sII", tag, start + len(contents), len(content) + len(gap))
        contents += content + gap + gap
    header = struct.pack(">I", start + len(contents)) + srgb[4:24] + gap + srgb[36:48] + gap + srgb[60:84] + gap
    return header.ljust(116, b"\0") + gap + struct.pack(">I", len(tags)) + table + contents


def marked_ndpi(path, planes_z_nm=(0,), start=0):
    """`start` leaves a hole before the first image."""
    identifying = {tag: written.text(WORD) for tag in (*_TEXT_TAGS, *BARCODE_TAGS, Tag.REFERENCE)}
    profile = marked_profile()
    identifying |= {
        306: written.text(DATE),
        Tag.ICC_PROFILE: written.TagEntry(FieldType.UNDEFINED, len(profile), profile),
    }
    images = [
        (shrunk(picture(SIDE_PX, SIDE_PX, seed, 64), factor), 20 / factor, z_nm)
        for factor in (1, 4)
        for seed, z_nm in enumerate(planes_z_nm)
    ]
    images += [(picture(192, 64, 9), -1, 0), (picture(192, 64, 8), -2, 0)]
    coding = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444, cv2.IMWRITE_JPEG_RST_INTERVAL, 8]
    with path.open("wb") as file:
        file.write(written.NDPI_HEAD + MARK * (not start))
        file.seek(max(start, file.tell()))
        directories = []
        for pixels, magnification, z_nm in images:
            plain = cv2.imencode(".jpg", pixels[..., ::-1], coding)[1].tobytes()
            stream = marked_jpeg(plain)
            stream = stream if magnification < 0 else stream[: stream.rindex(segment(0xFE, MARK))] + plain[-2:]
            first = len(JpegHeader.parse(stream).data)
            values = np.frombuffer(stream, np.uint8)[first:]
            restarts = first + 2 + np.flatnonzero((values[:-1] == 0xFF) & (values[1:] >> 3 == 0xD0 >> 3))
            # What follows the end of the smaller levels counts among their bytes.
            stream += MARK * (magnification != 20)
            entries = image_entries(pixels.shape[1::-1], file.tell(), len(stream), np.append(first, restarts))
            entries |= written.resolution_entries(*[MPP * SIDE_PX / pixels.shape[1]] * 2) | identifying
            entries[Tag.MAGNIFICATION] = written.numbers(FieldType.FLOAT, [magnification])
            entries[Tag.Z_OFFSET_NM] = written.numbers(FieldType.SLONG, [z_nm])
            directories.append(entries)
            file.write(stream + MARK)
        written.write_directories(file, written.NDPI_HEAD, directories)
        file.write(MARK)
    return path


def marked_tiff(path, compression="jpeg", first_line="Aperio Image Library", side_px=SIDE_PX, **options):
    pixels = picture(side_px, side_px, 1, 64)
    fields = f"|AppMag = 20|MPP = {MPP}|Filename = {WORD}|Date = {DATE}|Barcode = {WORD}|User = {WORD}"
    tags = [(tag, "s", 0, WORD, False) for tag in _TEXT_TAGS if tag not in (270, 305)]
    shared = {"metadata": None, "software": WORD, "datetime": DATE, "extratags": tags} | PX_PER_CM
    label = np.resize(np.frombuffer(MARK, np.uint8), (64, 64, 3))

    def write_tiled(image, description, **more):
        tiles = [np.ascontiguousarray(tile) for tile in tiles_of(image).values()]
        if compression == "jpeg":
            coded = [marked_jpeg(simplejpeg.encode_jpeg(tile, 85, "RGB", "420")) for tile in tiles]
            tables = b"\xff\xd8" + segment(0xFE, MARK) + b"\xff\xd9"
            more |= {"photometric": "ycbcr", "subsampling": (2, 2), "jpegtables": tables}
        else:
            # The reader takes a tile with bytes after its end for damaged, so the full level has none.
            coded = [marked_jpeg_2000(tile) + MARK * (image is not pixels) for tile in tiles]
        layout = {"shape": image.shape, "dtype": "uint8", "tile": (128, 128), "compression": compression}
        file.write(iter(coded), description=f"{first_line} {WORD}\n{description}", **layout, **shared, **more)

    with tifffile.TiffWriter(path, **options) as file:
        write_tiled(pixels, fields, iccprofile=marked_profile("mft2"))
        file.write(label, description=f"{first_line}\n-> 64x64{fields}", **shared)
        write_tiled(shrunk(pixels, 2), fields, subfiletype=1)
        write_tiled(picture(128, 128, 7), "", subfiletype=9)  # a macro image that could pass for a level
        for kind, subfile_type in ("label", 1), ("macro", 9):
            file.write(label, description=f"{first_line}\n{kind} 64x64", subfiletype=subfile_type, **shared)
    with path.open("ab") as file:
        file.write(MARK)
    return path
