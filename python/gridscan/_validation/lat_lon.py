"""The order of latitude and longitude, from column names."""

import re
from collections.abc import Sequence

from gridscan._errors import Argument, ArgumentValueError

_LATITUDE_WORDS = {"lat", "lats", "latitude", "latitudes"}
_LONGITUDE_WORDS = {"lon", "lons", "lng", "long", "longitude", "longitudes"}
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"  # splits snake_case, camelCase and UPPER_CASE


def is_longitude_first(names: Sequence[str] | None, argument: str = "X") -> bool:
    """Whether two columns with these `names` are (longitude, latitude).

    A name counts if one of its words does, as in `pickup_lon` or `decimalLatitude`. Columns without
    such names are (latitude, longitude). Ambiguous names raise an error about `argument`.
    """
    if names is None or len(names) != 2:
        return False
    words = [{word.lower() for word in re.findall(_WORD, name)} for name in names]
    # 1 for a longitude, -1 for a latitude, and 0 for neither or both.
    first, second = (bool(it & _LONGITUDE_WORDS) - bool(it & _LATITUDE_WORDS) for it in words)
    if first != second:
        return first > second
    if first or ("x" in words[0] and "y" in words[1]):
        raise ArgumentValueError(
            t"{Argument(argument)} has the columns {names[0]!r} and {names[1]!r}, which do not "
            t"identify latitude and longitude: rename them, or use {Argument('cluster_geo')}"
        )
    return False
