import recorder  # noqa: F401
