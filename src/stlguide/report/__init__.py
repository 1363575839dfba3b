"""Pictures, pages and animations.

All are made of the same SVG, written directly: a plotting library takes longer to import than most
problems take to solve.
"""
