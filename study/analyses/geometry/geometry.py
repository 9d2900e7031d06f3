"""`geometry`: principal components and decoded beliefs, layer by layer."""

from collections.abc import Iterator
from typing import Any

from beliefprobe.errors import InputError
from beliefprobe.study.analyses.probe.result import OWN
from beliefprobe.study.analysis import Analysis, Pictures
from beliefprobe.study.common.progress import counted, progress
from beliefprobe.study.common.tables import joined, records
from beliefprobe.study.store.run import Run

from . import GeometryOptions
from .result import Shaped
from .text import describe_geometry


class Shapes(Analysis[GeometryOptions, Shaped]):
    """It needs no model. A run stores its latest geometry."""

    place = 42
    writes_report = True

    def prepare(self, run: Run, options: GeometryOptions) -> GeometryOptions:
        if options.components > (width := run.manifest.subject.d_model):
            raise InputError(f"A layer of this model has only {width} components.")
        [site] = run.sites([options.site or run.task.answer_site])
        return options.but(
            site=site, layers=run.window(options.layers), target=run.target(options.target)
        )

    def inputs(self, run: Run, options: GeometryOptions) -> dict[str, Any]:
        return {"controls": run.control_checksums()}

    def compute(self, run: Run, options: GeometryOptions) -> Shaped:
        from beliefprobe.experiments.geometry import Geometry

        site, layers = str(options.site), run.window(options.layers)
        solving = {"device": options.device, "seed": options.seed}
        geometry = Geometry(run.latents(site), options.target, options.components, **solving)
        networks = {OWN: run} | ({"untrained": x} if (x := run.control("untrained")) else {})
        with progress("Geometry", len(networks) * len(layers)) as advance:
            by_network = {
                name: joined(
                    "layer",
                    {
                        i: geometry.of(network.activations(site, i))
                        for i in counted(layers, advance)
                    },
                )
                for name, network in networks.items()
            }
        tables = joined("network", by_network)
        about = {"site": site, "target": options.target, "components": options.components}
        return Shaped.model_validate(
            about | {"layers": records(tables["layers"]), "tables": tables}
        )

    def sentences(self, result: Shaped) -> Iterator[str]:
        return describe_geometry(result)

    def figures(self, result: Shaped, run: Run) -> Pictures:
        from .figures import pictures

        return pictures(result)
