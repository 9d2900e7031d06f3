"""The largest counts that commands take. Beyond these, memory or a lifetime would run out."""

from beliefprobe.errors import InputError

DOSES = 100
GAMES = 1_000_000  # of a run
NEW_GAMES = 100_000  # under an intervention, or in one experiment of `recover`
ORGANISM_STEPS = 1_000_000
ORGANISM_BATCH = 4096
CHECKPOINTS = 1000
TRANSCRIPTS = 200_000
PPO_STEPS = 1_000_000_000
REPEATS = 1000
KNOCKOUTS = 1000  # windows, or heads, of `anchor`


def check_count(name: str, count: int, least: int, most: int) -> None:
    if not least <= count <= most:
        raise InputError(f"{name} must be at least {least:,} and at most {most:,}, not {count:,}.")
