"""The order of latitude and longitude, from column names."""

import re
from collections.abc import Sequence

from gridscan._errors import Argument, ArgumentValueError

_LATITUDE_WORDS = {"lat", "lats", "latitud", "latitude", "latitudes", "elat", "glat"}
_LONGITUDE_WORDS = {
    "lon",
    "lons",
    "lng",
    "long",
    "longitud",
    "longitude",
    "longitudes",
    "elon",
    "glon",
}
# Longitudes and latitudes in other systems. These words have other meanings, so both must occur.
_WORD_PAIRS = (
    (
        {"ra", "radeg", "raj", "ascension", "alpha"},
        {"de", "dec", "decdeg", "decj", "decl", "declination", "dedeg", "dej", "delta"},
    ),
    ({"l"}, {"b"}),
    ({"az", "azimuth"}, {"alt", "altitude", "el", "elevation"}),
    ({"east"}, {"north"}),
)
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"  # splits snake_case, camelCase and UPPER_CASE


def is_longitude_first(names: Sequence[str] | None, argument: str = "X") -> bool:
    """Whether two columns with these `names` are (longitude, latitude).

    A name counts if one of its words does, as in `pickup_lon` or `decimalLatitude`. Columns without
    such names are (latitude, longitude). Ambiguous names raise an error about `argument`.
    """
    if names is None or len(names) != 2:
        return False
    first, second = map(_split_words, names)
    first_score, second_score = _score_longitude(first), _score_longitude(second)
    if first_score != second_score:
        return first_score > second_score
    if first_score or ("x" in first and "y" in second):
        raise ArgumentValueError(
            t"{Argument(argument)} has the columns {names[0]!r} and {names[1]!r}, which do not "
            t"identify latitude and longitude: rename them, or use {Argument('cluster_geo')}"
        )
    return any(first & lon_words and second & lat_words for lon_words, lat_words in _WORD_PAIRS)


def validate_lat_lon_names(lat_name: object, lon_name: object) -> None:
    """Reject the arguments `lat` and `lon` if each column has the name of the other."""
    scores = [_score_longitude(_split_words(str(name))) for name in (lat_name, lon_name)]
    if scores == [1, -1]:
        raise ArgumentValueError(
            t"{Argument('lat')} is the column {lat_name!r} and {Argument('lon')} is the column "
            t"{lon_name!r}: swap the arguments, or rename the columns"
        )


def _split_words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(_WORD, name) + re.findall("[A-Za-z]+", name)}


def _score_longitude(words: set[str]) -> int:
    """1 for the words of a longitude, -1 for those of a latitude, and 0 for neither or both."""
    return bool(words & _LONGITUDE_WORDS) - bool(words & _LATITUDE_WORDS)
