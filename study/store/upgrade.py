"""What earlier releases stored, as the present code reads it. The files are never changed.

A key that was merely added since needs nothing here: the typed result gives it a default.
"""

from typing import Any

from beliefprobe.study.common.record import only

_READ_CONTROLS = ("probe", "trace", "switching")


def provenance(folder: str, stored: dict[str, Any]) -> dict[str, Any]:
    """For a result that has none. It gets no hash, so `ensure` computes it again, with those of its
    options that its JSON shows."""
    name, options = folder.partition("-")[0], {}
    if stored.get("seed") is not None:
        options["seed"] = stored["seed"]
    if name == "fit":
        options["floor"] = only(stored["agents"])["floor"]
    if name == "patch":
        options |= {"pairs": stored["pairs"], "lag": stored["lag"]}
    if name == "switching":
        options["habit"] = only(stored["subjects"])["habit"]
    inputs = {"controls": None} if name in _READ_CONTROLS else {}
    return {
        "parts": {"all": {"version": 0, "options": options, "inputs": inputs}},
        "rests_on": {"fit": stored["beta"]} if "beta" in stored else {},
    }


def summary(name: str, stored: dict[str, Any]) -> dict[str, Any]:
    """A result that lacks a test of the present method is marked `untested`."""
    if name == "fit":
        return stored | {"agents": {key: fit(x) for key, x in stored["agents"].items()}}
    if name == "patch" and stored["mediation"] and "margin" not in stored["mediation"]:
        return stored | {"mediation": None, "untested": stored["mediation"]}
    return stored


def fit(stored: dict[str, Any]) -> dict[str, Any]:
    if "shortfall" in stored:
        return stored
    return {"scored_games": stored["games"], **stored, "untested": True}
