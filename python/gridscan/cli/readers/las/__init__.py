"""Point clouds in LAS and LAZ.

laspy decodes the standard point fields and lazrs is the codec. The container is copied as bytes,
because laspy's writer regenerates the header and the records that it knows, and omits waveforms.
"""
