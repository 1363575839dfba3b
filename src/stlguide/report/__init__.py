"""Pictures, pages and animations.

All are drawn on the panels of `svg.py`, which write SVG directly: a plotting library takes longer
to import than most problems take to solve. `axes.py` puts the same marks on Matplotlib's axes, and
the page's scripts draw its charts again with a zoom.
"""
