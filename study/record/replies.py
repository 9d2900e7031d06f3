"""How the replies of a reasoning model ended."""

from beliefprobe.study.common.record import Record


class Replies(Record):
    stated: int
    forced: int
    none: int
    thoughtless: int
    median_tokens: float

    def __str__(self) -> str:
        total = self.stated + self.forced + self.none
        bare = f" {self.thoughtless:,} held no thought." if self.thoughtless else ""
        return (
            f"Of {total:,} replies, {self.stated:,} stated a button, {self.forced:,} ran out of "
            f"budget and were forced to name one, and {self.none:,} named none and count as "
            f"invalid. The median has {self.median_tokens:,.0f} tokens.{bare}"
        )
