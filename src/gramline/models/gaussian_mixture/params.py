"""What can be asked of a Gaussian mixture."""

from typing import Annotated, Any, Literal

from gramline.core.settings import Settings, about
from gramline.models.text.bags import BagParams

MOST_CLUSTERS = 4096
WIDEST_FULL = 64  # Columns, past which covariance = "auto" means diagonal.


class MixtureParams(BagParams, frozen=True, kw_only=True):
    clusters: Annotated[
        Annotated[int, about("", ge=1, le=MOST_CLUSTERS)] | Literal["auto"],
        about("How many clusters. auto takes the number with the lowest BIC."),
    ] = "auto"
    max_clusters: Annotated[
        int, about("The most clusters that auto tries.", ge=1, le=MOST_CLUSTERS)
    ] = 30
    covariance: Annotated[
        Literal["auto", "full", "tied", "diagonal", "diag", "spherical"],
        about(
            "The shape of clusters: any ellipsoid (full), one that all share (tied), along the "
            f"axes (diagonal, or diag), or round. auto is full up to {WIDEST_FULL} numeric "
            "columns, and diagonal past that and for documents."
        ),
    ] = "auto"
    restarts: Annotated[int, about("k-means++ starts, of which the best goes on.", ge=1)] = 4
    iterations: Annotated[int, about("Most iterations of EM from the best start.", ge=1)] = 200
    tolerance: Annotated[
        float, about("Stop when an iteration gains no more than this, in nats a row.", ge=0)
    ] = 1e-5
    variance_floor: Annotated[
        float, about("A cluster's least variance, as a share of its column's.", ge=1e-12, le=1)
    ] = 1e-6
    dimensions: Annotated[
        int, about("Dimensions that documents are projected into.", ge=2, le=1000)
    ] = 50

    def lossy(self) -> dict[str, Any]:
        """Nothing: the gate compares two versions in one projection, however each reads text."""
        return {}


class MixtureOptions(Settings, frozen=True, kw_only=True):
    posteriors: Annotated[
        bool, about("Add `posteriors`: the probability of each cluster, listed by its number.")
    ] = False
    coordinates: Annotated[
        bool, about("Add `coordinates`: the point that was clustered, such as a document's.")
    ] = False
