"""Pictures of data, of training and of what a model has learned.

Each function returns a matplotlib figure, with the numbers that it shows in `figure.values`.
`into=` draws in a figure or subfigure of your own. No function changes the model.
"""

from deepkit.plots.attribution import grad_cam, saliency
from deepkit.plots.classes import confusion_matrix, decision_boundary
from deepkit.plots.computation import computation_graph
from deepkit.plots.features import feature_maps, filters
from deepkit.plots.grids import image_grid, image_rows
from deepkit.plots.rates import learning_rate_finder
from deepkit.plots.structure import plot_model
from deepkit.plots.training import curves, gradient_sizes

__all__ = [
    "computation_graph",
    "confusion_matrix",
    "curves",
    "decision_boundary",
    "feature_maps",
    "filters",
    "grad_cam",
    "gradient_sizes",
    "image_grid",
    "image_rows",
    "learning_rate_finder",
    "plot_model",
    "saliency",
]
