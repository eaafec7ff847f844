"""The TIFF tags and field types that are read or written here, including Hamamatsu's private tags."""

from enum import IntEnum

MACRO_MAGNIFICATION = -1.0
APERIO_SUBFILE_TYPES = {"label": 1, "macro": 9}


class Tag(IntEnum):
    SUBFILE_TYPE = 254
    WIDTH = 256
    HEIGHT = 257
    BITS_PER_SAMPLE = 258
    COMPRESSION = 259
    PHOTOMETRIC = 262
    DESCRIPTION = 270
    MAKE = 271
    MODEL = 272
    STRIP_OFFSETS = 273
    SAMPLES_PER_PIXEL = 277
    ROWS_PER_STRIP = 278
    STRIP_BYTES = 279
    X_RESOLUTION = 282
    Y_RESOLUTION = 283
    PLANAR_CONFIGURATION = 284
    RESOLUTION_UNIT = 296
    SOFTWARE = 305
    TILE_WIDTH = 322
    TILE_HEIGHT = 323
    TILE_OFFSETS = 324
    TILE_BYTES = 325
    SUB_DIRECTORIES = 330
    JPEG_TABLES = 347
    SUBSAMPLING = 530
    XMP = 700
    IMAGE_DEPTH = 32997
    ICC_PROFILE = 34675
    ARGOS_METADATA = 65000
    NDPI_FLAG = 65420
    MAGNIFICATION = 65421
    X_OFFSET_NM = 65422
    Y_OFFSET_NM = 65423
    Z_OFFSET_NM = 65424
    MCU_STARTS = 65426
    REFERENCE = 65427
    MCU_STARTS_HIGH = 65432
    CAPTURE_MODE = 65441
    JPEG_QUALITY = 65444
    BARCODE_1 = 65468
    BARCODE_2 = 65469
    BARCODE_3 = 65470
    BARCODE_4 = 65471
    BARCODE_5 = 65472
    BARCODE_6 = 65473
    BARCODE_7 = 65474
    BARCODE_8 = 65475


BARCODE_TAGS = tuple(tag for tag in Tag if Tag.BARCODE_1 <= tag <= Tag.BARCODE_8)


class FieldType(IntEnum):
    BYTE = 1
    ASCII = 2
    SHORT = 3
    LONG = 4
    RATIONAL = 5
    SBYTE = 6
    UNDEFINED = 7
    SSHORT = 8
    SLONG = 9
    SRATIONAL = 10
    FLOAT = 11
    DOUBLE = 12
    IFD = 13
    LONG8 = 16
    SLONG8 = 17
    IFD8 = 18


# NumPy's name for one element of each type, in the order above. A rational is two elements.
_ELEMENTS = ("u1", "u1", "u2", "u4", "u4", "i1", "u1", "i2", "i4", "i4", "f4", "f8", "u4", "u8", "i8", "u8")
ELEMENT_TYPES = dict(zip(FieldType, _ELEMENTS, strict=True))
