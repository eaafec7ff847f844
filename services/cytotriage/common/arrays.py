"""Type aliases for the NumPy arrays that pass between packages."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# OpenCV's stubs lose the element type, so these names document it rather than enforce it.
Rgb: TypeAlias = NDArray[Any]  # uint8, (height, width, 3)
Grey: TypeAlias = NDArray[Any]  # uint8, (height, width)
Floats: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]

# The statistics use these, with an element for each patient, sample or marker.
Flags: TypeAlias = NDArray[np.bool_]
Values: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
