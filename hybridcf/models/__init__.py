"""The three models, which read one state."""

from hybridcf.models.adaptive.model import AdaptiveModel
from hybridcf.models.base import Model

MODELS: dict[str, type[Model]] = {"adaptive": AdaptiveModel}
