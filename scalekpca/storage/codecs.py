"""How every array of numbers that we write is encoded."""

from typing import Any

import numpy as np

# Compression saves a tenth on such numbers and reads five times slower. With NaN as the fill
# value, a missing chunk shows.
CHECKED: dict[str, Any] = {"compressors": [{"name": "crc32c"}], "fill_value": np.nan}
