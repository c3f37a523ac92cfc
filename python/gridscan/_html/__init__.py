"""The interactive page of `Clustering.write_html`, which plotly.js draws."""
