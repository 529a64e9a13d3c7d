"""Run many coding agents on one git repository, and land only what passes checks and review.

The command line and the formats in `contracts/` are the interface. Only `__version__` is public Python.
"""

__all__ = ["__version__"]
__version__ = "0.1.0"
