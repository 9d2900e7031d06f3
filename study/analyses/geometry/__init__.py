"""What shape do a layer's activations have, and is it that of the belief?"""

from beliefprobe.study.options import AnalysisOptions, Solving, Window, flag


class GeometryOptions(AnalysisOptions, Solving):
    """Show each layer's principal components, and its belief simplex."""

    command = "geometry"
    site: str | None = flag(None, "The token to look at.  [default: that of the answer]")
    target: str = flag("h", "The latent that colours the points, as for `probe`.")
    layers: Window = flag(
        None, "Such as 4, 4-8 or 0,4-8.  [default: all]", metavar="4-8", reads=str
    )
    components: int = flag(3, "How many principal components to keep.", ge=2, le=100)
