"""The page of `Clustering.write_html`, which plotly.js draws, and the display in a notebook."""
