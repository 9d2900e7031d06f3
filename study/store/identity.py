"""The model that a folder was made with, and whether another is the same one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from beliefprobe.errors.validation import Checked

if TYPE_CHECKING:
    from beliefprobe.hooks import Engine

_VERSIONS = ("transformers_version", "peft_version")


class Identity(Checked):
    weights: str  # a hash of them all
    config: dict[str, Any]

    def differences(self, other: "Identity") -> Iterator[str]:
        if self.weights != other.weights:
            yield "the model's weights differ"
        old, new = self.config, other.config
        versions = {key for key in old.keys() & new.keys() if key.endswith(_VERSIONS)}
        upgraded = any(old[key] != new[key] for key in versions)
        # An upgrade adds and drops keys of its own, so then only those that both have can tell.
        keys = old.keys() & new.keys() if upgraded else old.keys() | new.keys()
        for key in sorted(keys - versions):
            if old.get(key) != new.get(key):
                yield f"the model's {key} is {old.get(key)}, not {new.get(key)}"


class Loaded(Checked):
    """The model as it was loaded."""

    dtype: str
    chat: bool
    revision: str | None
    weights_hash: str  # of a sample, by which it can be compared with a folder that has no identity
    identity: Identity | None = None  # from run format 5 and experiment format 2
    tokens_hash: str  # of a sample text, so that a changed tokenizer or template shows
    layers: int
    attention_layers: list[int]

    def model_differences(self, other: "Loaded") -> list[str]:
        """In weights and config. A name or a revision says only where they were found."""
        if self.identity and other.identity:
            return list(self.identity.differences(other.identity))
        return [] if self.weights_hash == other.weights_hash else ["the model's weights differ"]


def model_facts(engine: "Engine") -> dict[str, Any]:
    """The fields of `Loaded` that depend on no task."""
    from beliefprobe.hooks.loading import identity

    weights, config = identity.weights_digest(engine.model), identity.config_of(engine.model)
    return {
        "dtype": engine.precision,
        "revision": engine.revision,
        "weights_hash": identity.weights_sample(engine.model),
        "identity": Identity(weights=weights, config=config),
        "layers": len(engine.network.blocks),
    }
