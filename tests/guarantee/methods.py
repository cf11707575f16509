"""Every way to fit, with settings that keep it short. A new method needs a line here."""

_BRIEF = {"rounds": 2, "steps": 2, "queries": 32, "batch_size": 16}

METHODS = {
    "marginal": {"method": "marginal", "settings": {"steps": 3, "components": 4}},
    "pategan from scratch": {"method": "pategan", "warm_start": 0, "settings": _BRIEF},
    "pategan": {"method": "pategan", "settings": _BRIEF},
    "pategan laplace": {
        "method": "pategan",
        "warm_start": 0,
        "settings": _BRIEF | {"aggregator": "laplace", "rounds": 6},
    },
}
