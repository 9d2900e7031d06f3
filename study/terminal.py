"""What each command prints without `--json`: a function of its name, from its result to lines."""

from collections import Counter
from collections.abc import Iterator
from itertools import product, takewhile
from typing import Any

from beliefprobe.study import (
    anchor_sentences,
    causal_sentences,
    fit_sentences,
    order_sentences,
    precision,
    sentences,
    switching_sentences,
    trace_sentences,
)
from beliefprobe.study.fit_sentences import rate

Result = dict[str, Any]


def run(result: Result) -> Iterator[str]:
    for name, verdict in result["claims"].items():
        yield f"{name}: {verdict}. {result['findings'][name]}"
    yield precision.describe(result["play"]["dtype"], result["play"]["rounding"])
    if result["trace"]:
        yield trace_sentences.describe_replies(result["play"]["replies"])
        yield from trace_sentences.describe_stages(result["trace"])
    if result["kernel"]:
        yield from sentences.describe_kernels(result["kernel"])
    if result["switching"]:
        yield from map(switching_sentences.verdict, result["switching"]["subjects"].values())
    yield from report(result)


def play(result: Result) -> Iterator[str]:
    shared = " They were shared among {processes} processes." * (result["processes"] > 1)
    yield (
        "{run} holds {games} games. Played {new_games} of them now: {tokens:,} tokens in "
        "{seconds:.1f} s, in {dtype} on {device}." + shared
    ).format(**result)
    yield from _precision(result)
    if "replies" in result:
        yield trace_sentences.describe_replies(result["replies"])


def _precision(result: Result) -> Iterator[str]:
    """Nothing for float32 that was taken without a trial."""
    if result.get("dtype", "float32") != "float32" or result.get("rounding"):
        yield precision.describe(result["dtype"], result["rounding"])


def check(result: Result) -> Iterator[str]:
    reason, template = result["plain_reason"], result["template"]
    path = f"the plain path, because {reason}" if reason else "the token tree"
    yield "{model} in {dtype} on {device}".format(**result) + f" takes {path}."
    for row in result["checks"]:
        yield f"  {'ok  ' if row['ok'] else 'FAIL'}  {row['name']:<12} {row['finding']}"
    if template:
        yield f"Template: {'; '.join(name for name, holds in template.items() if holds) or 'none'}."
        yield (
            f"Rounding alone moves a button's probability by {result['noise']['median']:.1g} in "
            f"the median choice, and by at most {result['noise']['most']:.1g}."
        )
    yield from _precision(result)
    yield "All checks passed." if result["ok"] else "A check failed. Do not trust such a run."


def sweep(result: Result) -> Iterator[str]:
    jobs = result["jobs"]
    for job in jobs:
        place = ", ".join(
            f"{key} {x}"
            for key, x in takewhile(lambda x: x[0] != "job", job.items())
            if x is not None
        )
        yield f"{job['status']:8}{job['job']}: {place}"
        if job.get("tokens") is not None:
            yield f"{'':8}about {_cost(job)}, with {job['weights_gb']:.2f} GB of weights"
        if cause := job.get("refusal") or job["error"]:
            yield f"{'':8}{'It would be refused: ' * bool(job.get('refusal'))}{cause}"
    counts = Counter(job["status"] for job in jobs)
    yield f"{result['out']}: {', '.join(f'{n} {status}' for status, n in counts.items())}."
    if todo := [job for job in jobs if job.get("tokens") and job["status"] != "done"]:
        sums = {key: sum(job[key] for job in todo) for key in ("tokens", "disk_gb")}
        sums["memory_gb"] = max(job["memory_gb"] for job in todo)
        yield f"Still to do: about {_cost(sums)}."
    yield from report(result)


def _cost(job: Result) -> str:
    return "{tokens:,} tokens, {disk_gb:.2f} GB of disk and {memory_gb:.1f} GB of memory".format(
        **job
    )


def trace(result: Result) -> Iterator[str]:
    yield from trace_sentences.describe_stages(result)
    yield from report(result)


def compare(result: Result) -> Iterator[str]:
    yield from trace_sentences.describe_shift(result)
    yield from report(result)


def fit(result: Result) -> Iterator[str]:
    for name, agent in result["agents"].items():
        yield f"{name} (fitted to {agent['fitted_to']})"
        yield from (f"  {sentence}" for sentence in fit_sentences.describe_fit(agent))
    for name, metrics in result.get("not_fitted", {}).items():
        yield f"{name} (not fitted)"
        yield f"  {metrics['reason']} {fit_sentences.describe_invalid(metrics)}"
    yield from report(result)


def switching(result: Result) -> Iterator[str]:
    for name, subject in result["subjects"].items():
        yield switching_sentences.title(name, subject)
        yield from (f"  {sentence}" for sentence in switching_sentences.describe_subject(subject))
    yield from result["not_fitted"].values()
    yield from switching_sentences.describe_together(result)
    yield from report(result)


def probe(result: Result) -> Iterator[str]:
    asked = set(product(result["latest"]["sites"], result["latest"]["targets"]))
    rows = {
        key: [x for x in result[key] if (x["site"], x["target"]) in asked]
        for key in ("best", "accuracy")
    }
    yield from sentences.describe_probes(rows)
    yield from (f"Saved: {path}" for path in result.get("saved", []))


def controls(result: Result) -> Iterator[str]:
    yield (
        f"{result['run']} holds its controls: {', '.join(result['controls'])}. Computed "
        f"{result['tokens']:,} tokens now, in {result['seconds']:.1f} s."
    )


def kernel(result: Result) -> Iterator[str]:
    yield from sentences.describe_kernels(result)
    yield from report(result)


transfer = sentences.describe_transfer
patch = causal_sentences.describe_patches
steer = erase = knockout = intervene = causal_sentences.describe_intervention


def organism(result: Result) -> Iterator[str]:
    agent, fidelity = result["agent"], sentences.number(result["fidelity"], digits=4)
    yield (
        f"{result['model']} was taught β = {sentences.number(agent['beta'], digits=3)} and κ_f = "
        f"{sentences.number(agent['kappa_f'], digits=3)}. In new games, its answers' logits follow "
        f"the agent's with an R² of {fidelity} in the worst round."
    )
    if result["fidelity"] < 0.99:
        yield "That is too loose for ground truth. Train another with more --steps."


def privilege(result: Result) -> Iterator[str]:
    if "shares" in result:
        yield sentences.describe_privilege(result["shares"])
    if forms := result["forms"]:
        yield from order_sentences.describe_forms(forms)
    else:
        yield "For the sink-free and value-weighted forms, first run `controls --only attention`."
    yield from _precision(result)
    yield from report(result)


def anchor(result: Result) -> Iterator[str]:
    yield from anchor_sentences.describe_all(result)
    yield from _precision(result)
    yield from report(result)


def order(result: Result) -> Iterator[str]:
    yield from order_sentences.describe_order(result)
    yield from order_sentences.describe_answers(result)
    yield from _precision(result)
    yield from report(result)


def report(result: Result) -> Iterator[str]:
    yield from (
        f"{x.title()}: {result[x]}" for x in ("table", "figure", "figures", "report") if x in result
    )


def optimal(result: Result) -> Iterator[str]:
    yield "Exact success with the MAP answer, from {states:,} states:".format(**result)
    yield "Rounds   optimal    greedy    random"
    for row in [*result["success_by_rounds"], result | {"rounds": "all"}]:
        yield "{rounds:>6}  {success:.6f}  {greedy_success:.6f}  {random_success:.6f}".format(**row)


def simulate(result: Result) -> Iterator[str]:
    yield (
        f"{result['agent']} named the biased button in {rate(result, 'success')} of "
        f"{result['games']:,} games. Its NLL for its own choices is {result['nll']:z.3f}."
    )
    if result["table"]:
        yield f"Table: {result['table']}"


def agents(result: Result) -> Iterator[str]:
    yield f"Samplers, with the MAP answer: {', '.join(result['samplers'])}"
    yield f"\n{'Published agent':28}{'β':>8}{'κ_s':>8}{'κ_f':>8}{'log θ':>8}{'NLL':>8}"
    for name, agent in result["published"].items():
        values = (agent[key] for key in ("beta", "kappa_s", "kappa_f", "log_theta", "test_nll"))
        yield f"{name:28}" + "".join(f"{value:8.3f}" for value in values)


def recover(result: Result) -> Iterator[str]:
    yield from fit_sentences.describe_recovery(result)
    yield from report(result)


def ppo(result: Result) -> Iterator[str]:
    success, loss = (
        sentences.number(result[name], *result[f"{name}_interval"], digits=4)
        for name in ("success", "sampling_loss")
    )
    yield (
        f"After {result['steps']:,} steps PPO scores {success}, which is {loss} below the optimum "
        f"of {result['optimal_success']:.4f}. {result['invalid']:.2%} of its presses are invalid."
    )
    yield f"Policy: {result['policy']}"
