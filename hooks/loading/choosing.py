"""A checkpoint in the precision that was named, or in the fastest one that is accurate on it."""

import gc
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import torch

from beliefprobe.hooks.devices import CPU, Placement, free_memory
from beliefprobe.hooks.engine import Engine
from beliefprobe.hooks.loading.checkpoints import Checkpoint, Outline
from beliefprobe.hooks.loading.rounding import ANY_TEXT, Contrasts, Results, Trial
from beliefprobe.hooks.loading.unquantised import original_products
from beliefprobe.hooks.precision import (
    FLOAT32,
    MIXED_FLOAT32,
    Precision,
    Rounding,
    fast_dtypes,
    usual_dtype,
)
from beliefprobe.hooks.standins import Forwards

SMALL = 20_000_000  # parameters, below which 16 bits save too little time to be worth a trial
_TIGHT, _ROOMY = 0.8, 0.5  # shares of the free memory: for weights that must fit, and that may


class Chooser:
    """No two copies of the model are alive at once."""

    def __init__(self, checkpoint: Checkpoint, tokenizer: Any, place: Placement) -> None:
        self._checkpoint, self._tokenizer, self._place = checkpoint, tokenizer, place

    def named(self, precision: Precision, trial: Trial | None) -> Engine:
        """With a `trial`, its rounding is measured, if the stored weights fit anywhere."""
        if not trial or precision == FLOAT32 or self._outline.quantised:
            return self._open(precision)
        if precision.quantises:
            engine = self._open(precision)
            originals = original_products(engine.network.blocks, self._checkpoint.weight_files())
            return measured(engine, trial, originals)
        if not precision.rounds_weights(self._outline.dtype):
            return measured(self._open(precision), trial)
        original = self._original(trial)
        engine = self._open(precision)
        if original:
            contrasts, exact = original
            engine.rounding = {str(precision): Results.of(engine, contrasts).error(exact)}
        return engine

    def best(self, trial: Trial | None) -> Engine:
        """16-bit products if they are accurate. Else float32, with weights as stored if need be."""
        outline, device = self._outline, self._place.device
        if outline.quantised:  # Its kernels take the dtype that they were made for.
            return self._open(Precision(usual_dtype(device)))
        fast = fast_dtypes(device) if outline.parameters >= SMALL else []
        roomy = self._fits(torch.float32, self._place.devices, _ROOMY)
        if roomy and not fast:
            return self._open(FLOAT32)
        crowded = not self._fits(outline.dtype, self._place.devices, _TIGHT)
        wide = MIXED_FLOAT32._replace(bits=16 if crowded and outline.dtype.itemsize > 2 else None)
        engine = self._fastest(wide, fast, trial or ANY_TEXT)
        if engine.precision != str(MIXED_FLOAT32) or not (roomy or outline.dtype == torch.float32):
            return engine
        rounding = engine.rounding
        if outline.dtype == torch.float32:
            engine = engine.computing_in(None)
        else:  # Loading again gives exactly the model that a later `float32` will.
            del engine
            gc.collect()
            engine = self._open(FLOAT32)
        engine.rounding = rounding
        return engine

    def _fastest(self, wide: Precision, fast: Sequence[torch.dtype], trial: Trial) -> Engine:
        """`wide` has float32 products, and the weights on which the `fast` ones are tried."""
        original = self._original(trial) if wide.bits else None
        engine = self._open(wide)
        contrasts = original[0] if original else trial(engine)
        widest = Results.of(engine, contrasts)
        exact, found = original[1] if original else widest, dict[str, Rounding]()
        for dtype in fast:
            # float16 may overflow, and a model may mix dtypes in ways that torch refuses.
            with suppress(FloatingPointError, RuntimeError), engine.network.mixing(dtype):
                found[engine.precision] = Results.of(engine, contrasts).error(exact)
            if (tried := found.get(str(wide._replace(dtype=dtype)))) and tried.negligible:
                engine = engine.computing_in(dtype)
                break
        else:
            found |= {str(wide): widest.error(exact)} if original else {}
        engine.rounding = found if original or not wide.bits else {}
        return engine

    def _original(self, trial: Trial) -> tuple[Contrasts, Results] | None:
        """In float32 on the weights as they are stored. They are freed again."""
        places = (self._place, Placement(CPU, [CPU]))
        place = next(
            (x for x in places if self._fits(self._outline.dtype, x.devices, _TIGHT)), None
        )
        if place is None:
            return None
        engine = Chooser(self._checkpoint, self._tokenizer, place)._open(MIXED_FLOAT32)
        contrasts = trial(engine)
        exact = Results.of(engine, contrasts)
        del engine
        gc.collect()
        return contrasts, exact

    def _open(self, precision: Precision) -> Engine:
        weights = precision.weights(self._outline.dtype) if precision.mixed else precision.dtype
        bits = precision.bits if precision.quantises else None
        model = self._checkpoint.model(self._place.device_map, weights, bits)
        tokenizer = self._tokenizer or self._checkpoint.tokenizer()
        engine = Engine(model, tokenizer, precision.products)
        engine.revision, engine.bits = self._checkpoint.revision, precision.bits
        return engine

    def _fits(self, dtype: torch.dtype, devices: Sequence[torch.device], share: float) -> bool:
        return self._outline.parameters * dtype.itemsize <= share * sum(map(free_memory, devices))

    @cached_property
    def _outline(self) -> Outline:
        return self._checkpoint.outline()


def best_in_memory(engine: Engine, trial: Trial) -> Engine:
    """A user's model in its own dtype if that is accurate, and else with float32 arithmetic.

    transformers loads most models in 16 bits by default, so nobody need have chosen that.
    """
    rounding = measured(engine, trial).rounding
    if engine.model.num_parameters() < SMALL or all(x.negligible for x in rounding.values()):
        return engine
    wide = engine.computing_in(torch.float32)
    wide.rounding = rounding
    return wide


def measured(engine: Engine, trial: Trial, originals: Forwards | None = None) -> Engine:
    """With its rounding against float32 arithmetic on its weights, or on their `originals`."""
    if not originals and (engine.network.dtype == torch.float32 or engine.network.quantised):
        return engine
    contrasts = trial(engine)
    ours = Results.of(engine, contrasts)
    # A dtype that was named is obeyed, even if a user's hook or the memory rules float32 out.
    with suppress(RuntimeError):
        with engine.network.mixing(torch.float32, originals):
            exact = Results.of(engine, contrasts)
        engine.rounding = {engine.precision: ours.error(exact)}
    return engine
