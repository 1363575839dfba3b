"""Verified feedback controllers from signal temporal logic tasks."""

import lazy_loader

# Each name in __init__.pyi is imported on first use, so a program waits only for what it calls.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
