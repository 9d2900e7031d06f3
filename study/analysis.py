"""What a command and an analysis are. `ensure` is the one way in which a run gains a result."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, get_args

from pydantic import Field

from beliefprobe.errors import InputError
from beliefprobe.stats import Estimate
from beliefprobe.study import options as declared
from beliefprobe.study import registry
from beliefprobe.study.common.cores import run_all
from beliefprobe.study.common.progress import say
from beliefprobe.study.common.record import Record
from beliefprobe.study.common.text import with_and
from beliefprobe.study.store import earlier, upgrade
from beliefprobe.study.store.experiment import RESULTS, Experiment
from beliefprobe.study.store.run import Run
from beliefprobe.study.store.stored import WHOLE, Made, Provenance, Stored

if TYPE_CHECKING:
    from beliefprobe.study.pages.gallery import Picture

O = TypeVar("O", bound=declared.Options)  # noqa: E741
R = TypeVar("R", bound="Result")
Addition = Callable[[R | None], R]  # from the stored result, if any, to the one that replaces it
Pictures = dict[str, "Picture"]  # matplotlib is imported only by a command that draws.


class Result(Record):
    """A command's JSON, typed, and the tables that are stored beside it."""

    folder: ClassVar[str] = ""  # in a run, if it is not the command's name
    tables: dict[str, Any] = Field(default_factory=dict, exclude=True)

    @classmethod
    def of(cls, run: Run, hook: str = "resid_post", *, target: str = "h") -> Self | None:
        """What the run holds, unless a change in what it rests on has outdated it."""
        name = run.folder_for(cls.folder, hook, target)
        return cls.read(stored, run.path / name) if (stored := run.stored(name)) else None

    @classmethod
    def read(cls, stored: Stored, folder: Path) -> Self:
        values = upgrade.summary(cls.folder, stored.summary) | {"tables": stored.tables}
        return cls.parse(values, f"{folder} cannot be read. Delete it, and repeat its command")


class Command(Generic[O, R]):
    """Subclass it as `Command[MyOptions, MyResult]`. Its docstring is the Python function's."""

    Options: type[O]
    Result: type[R]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            for given in get_args(base):
                if isinstance(given, type):
                    setattr(cls, "Result" if issubclass(given, Result) else "Options", given)
        if hasattr(getattr(cls, "Options", None), "command") and cls.Result is not Result:
            cls.Result.folder = cls.Result.folder or cls.Options.command

    def call(self, options: O) -> R:
        raise NotImplementedError

    def sentences(self, result: R) -> Iterable[str]:
        """What the terminal prints."""
        return ()

    def lines(self, values: dict[str, Any]) -> Iterable[str]:
        """The `sentences` for the command's JSON."""
        return self.sentences(self.Result.model_validate(values))


class Reported(Command[O, R]):
    """A command whose folder has a report, and can be a job of a sweep."""

    place: ClassVar[int] = 80  # of its section among those of the report

    def figures(self, result: R, folder: Any) -> Pictures:
        """By name. `folder` is the `Run` or the `Experiment`."""
        return {}

    def measures(self, result: R, folder: Any) -> dict[str, Estimate | None]:
        """By name: its rows in a sweep's results."""
        return {}

    def section(self, result: R | None, folder: Any) -> dict[str, Any]:
        """What its template, NAME.html.jinja, needs beside the result and the figures."""
        return {}

    def methods(self, result: R, folder: Any) -> Iterable[str]:
        """Its sentences in the report's paragraph of methods."""
        return ()


class Analysis(Reported[O, R]):
    """A command whose result is stored in a run of games."""

    version: ClassVar[int] = 1  # Raise it when the method changes.
    needs: ClassVar[tuple[str, ...]] = ("fit",)
    tasks: ClassVar[tuple[str, ...]] = ()  # the only ones that it suits; by default, it suits all
    parts_agree: ClassVar[bool] = False  # whether calls add up only if they were made alike
    writes_report: ClassVar[bool] = False  # even for a run that has none yet

    def suits(self, run: Run) -> bool:
        return not self.tasks or run.settings.task in self.tasks

    def require_suited(self, run: Run) -> Run:
        if not self.suits(run):
            raise InputError(
                f"`{self.Options.command}` is for runs of {with_and(self.tasks)}, and {run.path} "
                f"is one of {run.settings.task}."
            )
        return run

    def folder(self, run: Run, options: O) -> str:
        """In which the run stores the result."""
        return run.folder_for(self.Result.folder, dict(options).get("hook"))

    def prepare(self, run: Run, options: O) -> O:
        """Refuse bad options, and fill in the defaults that depend on the run."""
        return options

    def inputs(self, run: Run, options: O) -> dict[str, Any]:
        """What else decides the result, beside the run's games, its `needs` and the options."""
        return {}

    def parts(self, options: O) -> list[str]:
        """If calls add up, the names of what this one adds."""
        return [WHOLE]

    def compute(self, run: Run, options: O) -> R | Addition[R]:
        """The result; or, if calls add up, a function that joins the new work to the stored."""
        raise NotImplementedError

    def read(self, run: Run) -> R | None:
        """The stored result, for the report and for sweeps."""
        return self.Result.of(run)

    def call(self, options: Any) -> R:
        result = self.ensure(run := Run.open(options.run).require_complete(), options)
        if self.writes_report:
            earlier.ask_for_report(run.path)
        return result

    def ensure(self, run: Run, options: O, *, keep: bool = False) -> R:
        update = Update(self, run, options, keep=keep)
        return update.current() or update.store(self.compute(run, update.options))


def ensure(run: Run, name: str, *, keep: bool = False, **options: Any) -> Any:
    """The typed result of that analysis. It is computed only if the run holds none that was made
    with these options, by this version of the method and from these inputs.

    With `keep`, the options that are not given are those of the stored result, not the defaults.
    """
    analysis = registry.command(name)
    first = analysis.Options.positional[0]
    return analysis.ensure(run, analysis.Options.parse({first: run, **options}), keep=keep)


def update_all(
    label: str,
    analysis: Analysis[O, R],
    options: O,
    runs: Sequence[Run | None],
    jobs: Sequence[Callable[[], R]],
    finish: Callable[[Run, R], R | Addition[R]] = lambda run, result: result,
) -> list[R]:
    """`ensure` for several subjects, whose `jobs` are spread over the cores. Those that have no
    run store nothing."""
    updates = [run and Update(analysis, run, options) for run in runs]
    found = {i: result for i, x in enumerate(updates) if x and (result := x.current())}
    todo = [i for i in range(len(jobs)) if i not in found]
    for i, result in zip(todo, run_all(label, [jobs[i] for i in todo]), strict=True):
        run, update = runs[i], updates[i]
        found[i] = update.store(finish(run, result)) if run and update else result
    return [found[i] for i in range(len(jobs))]


class Update(Generic[O, R]):
    """One call of an analysis on a run, with its options checked and its needs satisfied."""

    def __init__(self, analysis: Analysis[O, R], run: Run, options: O, keep: bool = False) -> None:
        self._analysis, self._run, self._keep = analysis, run.require_finished(), keep
        analysis.require_suited(run)
        self._given = set(options.model_fields_set)
        if "seed" in type(options).model_fields:
            options = options.but(seed=run.seed(dict(options)["seed"]))
        self.options = analysis.prepare(run, options)
        for need in analysis.needs:
            ensure(run, need, keep=True)
        self._rests_on = {need: run.basis(need) for need in analysis.needs}
        self._folder = analysis.folder(run, self.options)
        self._parts, stored = analysis.parts(self.options), self._stored_parts()
        self._before = [stored.get(part) or stored.get(WHOLE) for part in self._parts]
        if all(self._before):
            self.options = self._as_before(self._before[0])
        self._made = self._making(self.options)

    def current(self) -> R | None:
        """The stored result, if it holds all that this call would compute."""
        for made in self._before:
            if not (made and made.hash and made.hash == self._making(self._as_before(made)).hash):
                return None
        return self._read(self._run.stored(self._folder))

    def store(self, work: R | Addition[R]) -> R:
        """Joining can take long, so it holds no lock, and is repeated if another command has
        stored something meanwhile."""
        while True:
            stored = self._run.stored(self._folder)
            kept = parts = _parts_of(stored)
            if self._analysis.parts_agree and any(x.hash != self._made.hash for x in kept.values()):
                say(f"This replaces the stored `{self._folder}`, which was made in another way.")
                stored, kept = None, {}
            result, kept = (work(self._read(stored)), kept) if callable(work) else (work, {})
            provenance = Provenance(
                parts=kept | dict.fromkeys(self._parts, self._made), rests_on=self._rests_on
            )
            with earlier.updating(self._run.path):
                if self._stored_parts() == parts or not callable(work):
                    self._run.store(self._folder, Stored(result.dump(), result.tables, provenance))
                    return result

    def _as_before(self, made: Made | None) -> O:
        """With `keep`, the options that were not given are those of a stored part."""
        kept = made.options if made and self._keep else {}
        return self.options.but(**{name: kept[name] for name in kept.keys() - self._given})

    def _stored_parts(self) -> dict[str, Made]:
        return _parts_of(self._run.stored(self._folder))

    def _read(self, stored: Stored | None) -> R | None:
        return self._analysis.Result.read(stored, self._run.path / self._folder) if stored else None

    def _making(self, options: O) -> Made:
        inputs = {"games": self._run.settings.games} | self._analysis.inputs(self._run, options)
        return Made.of(self._analysis.version, options.deciding(), inputs)


def _parts_of(stored: Stored | None) -> dict[str, Made]:
    return stored.provenance.parts if stored else {}


def analyses_of(run: Run) -> list[Analysis[Any, Any]]:
    """One command for each kind of result that this run can hold."""
    found = [x for x in registry.analysis_commands() if isinstance(x, Analysis)]
    return list({x.Result: x for x in found if x.suits(run)}.values())


def results_of(experiment: Experiment) -> tuple[Reported[Any, Any], Any]:
    """The command that made it, and its typed result."""
    kind = experiment.settings.experiment
    command = registry.command("privilege" if kind == "text" else kind)
    return command, command.Result.read(experiment.results, experiment.path / RESULTS)
