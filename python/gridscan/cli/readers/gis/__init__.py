"""GIS formats, which GDAL reads through pyogrio."""
