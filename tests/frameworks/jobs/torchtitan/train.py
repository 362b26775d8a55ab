"""Stands for torchtitan.train."""

import recorder  # noqa: F401
