"""`dpsynth plan`."""


def plan() -> None:
    pass
