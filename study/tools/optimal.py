"""`optimal`: the exact success of the best, the greedy and the random sampler."""

from collections.abc import Iterator

from beliefprobe.study.analysis import Command, Result
from beliefprobe.study.tools import OptimalOptions
from beliefprobe.tasks import Game
from beliefprobe.tasks.buttons.optimal import Optimal


class Successes(Result):
    success: float
    greedy_success: float
    random_success: float

    def row(self, rounds: int | str) -> str:
        values = (self.success, self.greedy_success, self.random_success)
        return f"{rounds:>6}" + "".join(f"  {value:.6f}" for value in values)


class AfterSoMany(Successes):
    rounds: int


class Optimum(Successes):
    states: int
    success_by_rounds: list[AfterSoMany]


class Solve(Command[OptimalOptions, Optimum]):
    def call(self, options: OptimalOptions) -> Optimum:
        best = Optimal(game := options.game or Game())
        curves = {
            "success": best.by_rounds(),
            "greedy_success": best.greedy_by_rounds(),
            "random_success": best.random_by_rounds(),
        }
        by_rounds = [
            AfterSoMany(rounds=n, **{name: curve[n - 1] for name, curve in curves.items()})
            for n in range(game.min_rounds, game.max_rounds + 1)
        ]
        overall = {name: curve @ game.lengths for name, curve in curves.items()}
        return Optimum(**overall, states=best.states, success_by_rounds=by_rounds)

    def sentences(self, result: Optimum) -> Iterator[str]:
        yield f"Exact success with the MAP answer, from {result.states:,} states:"
        yield "Rounds   optimal    greedy    random"
        yield from (x.row(x.rounds) for x in result.success_by_rounds)
        yield result.row("all")
