"""Stands for a script of megatron.bridge."""

import recorder  # noqa: F401
