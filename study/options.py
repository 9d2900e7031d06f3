"""How a command declares its options, and those that several commands share.

The command line, the Python function, a study file and docs/options.md are all made from these
declarations. So that `--help` is quick, a module that declares options imports no numpy.
"""

import inspect
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PositiveInt, create_model

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import Checked

T = TypeVar("T")
# A sweep sets these for each job. Only its own flag may let a model's code run.
_OF_THE_JOB = (
    "model",
    "run",
    "out",
    "seed",
    "task",
    "game",
    "device",
    "dtype",
    "trust_remote_code",
)
Several = Annotated[list[T], BeforeValidator(lambda x: [x] if isinstance(x, str | int) else x)]
Window = Annotated[
    str | list[int] | None, BeforeValidator(lambda x: [x] if isinstance(x, Integral) else x)
]


@dataclass(frozen=True)
class Flag:
    name: str | None  # on the command line, if it is not the option's own; capitals for an argument
    metavar: str | None
    reads: Any  # the type that the command line gives, if Python may give others too
    decides: bool


def flag(
    default: Any,
    help: str | None,
    name: str | None = None,
    *,
    metavar: str | None = None,
    reads: Any = None,
    decides: bool = True,
    **bounds: Any,
) -> Any:
    """An option. Its `default` is `...` if it must be given, and without `help` only Python has it.

    An option that `decides` the result is part of its provenance. `bounds` are pydantic's.
    """
    field = Field(default, description=help, **bounds)
    field.metadata.append(Flag(name, metavar, reads, decides))
    return field


free = partial(flag, decides=False)  # such as a device, or a file to write


class Options(Checked):
    """A command's options. A subclass's docstring is the command's help."""

    model_config = ConfigDict(defer_build=True)
    command: ClassVar[str]
    positional: ClassVar[tuple[str, ...]] = ()  # in Python; "*name" takes any number
    opens: ClassVar[bool] = False  # whether the command line shows the page that it writes

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        """The positional ones in their order, then its own options, and then the shared ones."""
        own = [name.lstrip("*") for name in cls.positional]
        own += [name for base in cls.__mro__ for name in inspect.get_annotations(base)]
        fields = {name: cls.model_fields[name] for name in own if name in cls.model_fields}
        plain = Flag(None, None, None, decides=True)
        return {
            name: next((x for x in field.metadata if isinstance(x, Flag)), plain)
            for name, field in fields.items()
        }

    @classmethod
    def in_a_file(cls, *without: str) -> type[Checked]:
        """Those of its options that a study file may set."""
        fields: dict[str, Any] = {
            name: (field.annotation, field)
            for name, field in cls.model_fields.items()
            if field.description and name not in (*_OF_THE_JOB, *without)
        }
        return create_model(cls.__name__, __base__=Checked, **fields)

    def deciding(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name, x in self.flags().items() if x.decides}

    def those_of(self, group: type["Options"]) -> dict[str, Any]:
        """The options that it shares with that class, to hand on."""
        return {name: value for name, value in self if name in group.model_fields}

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def _settings(given: Any) -> Any:
    if not isinstance(given, list):
        return given
    if malformed := [setting for setting in given if "=" not in setting]:
        raise InputError(f"Write a setting as KEY=VALUE, not '{malformed[0]}'")
    return dict(setting.split("=", 1) for setting in given)


def _game(given: Any) -> Any:
    from beliefprobe.tasks import Game

    return Game.parse(_settings(given)) if given else None


_setting = partial(free, None, name="--setting", metavar="KEY=VALUE", reads=list[str])


class GameOptions(Options):
    game: Annotated[Any, AfterValidator(_game)] = _setting("A game setting, such as max_rounds=10.")


class TaskOptions(Options):
    """Which settings there are is known only once the task is loaded."""

    task: Any = flag(
        None,
        "buttons, watch, hmm, or one of your own.  [default: buttons]",
        metavar="NAME|FILE.py:NAME",
    )
    game: Annotated[Any, AfterValidator(_settings)] = _setting(
        "A setting of the task, such as max_rounds=10."
    )


class Seeded(Options):
    seed: int = flag(0, "Seeds the games and the analyses.", ge=0)


class Reseeded(Options):
    seed: Annotated[int, Field(ge=0)] | None = flag(
        None, "Seeds all that this command draws.  [default: the run's]", reads=int
    )


class AnalysisOptions(Reseeded):
    """Those of an analysis of one run."""

    positional: ClassVar[tuple[str, ...]] = ("run",)
    run: Any = free(..., "A run folder.", "RUN")


class Solving(Options):
    device: Any = free("auto", "auto, cpu, cuda or cuda:N.")


class Loading(Options):
    device: Any = free(
        "auto", "auto, cpu, mps, cuda, cuda:N; or a device map: balanced, sequential, FILE.json."
    )
    trust_remote_code: bool = free(False, "Run the model's own Python code.", "--trust-remote-code")
    tokenizer: Any = free(None, None)  # of a model in memory


class Batched(Loading):
    batch_size: PositiveInt | None = free(
        None, "Games in play at once.  [default: by device and memory]", reads=int
    )


class Reloading(Batched):
    """For a command that needs a run's model again."""

    model: Any = free(None, "The run's model, if it has moved or is in memory.")
    task: Any = free(None, "The run's task, if it is one of your own.", metavar="FILE.py:NAME")


class Precise(Loading):
    dtype: str = free(
        "auto",
        "auto tries what is accurate for this model. Or float32, bfloat16, float16, each also "
        "after mixed-, 8bit or 4bit.",
    )


class ModelOptions(Precise, Seeded):
    """Those of a command that starts from a model."""

    positional: ClassVar[tuple[str, ...]] = ("model", "out")
    model: Any = flag(
        ..., "A hub name, NAME@REVISION, or the folder of a model or an adapter.", "MODEL"
    )
    chat: bool | None = flag(None, "Use the chat template.  [default: if there is one]")


class Prompted(Options):
    prompt: Any = flag(
        None,
        "standard, machines, urns, terse, bare; for watch, log, sentences, told; or a TOML file.",
        metavar="NAME|FILE",
    )


class Paged(Options):
    opens = True
    report: Any = free(None, "Also write a page with figures.", metavar="PAGE.html")


class Flipping(Options):
    flips: int = free(2, "Outcomes to flip in each game.", ge=1)


class AtLayer(Options):
    layer: int | None = free(
        None, "The layer to use.  [default: the best for h at the answer token]"
    )
