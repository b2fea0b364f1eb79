"""The three models, which read one state."""

from hybridcf.models.adaptive.model import AdaptiveModel
from hybridcf.models.base import Model
from hybridcf.models.preference import PreferenceModel
from hybridcf.models.threshold import ThresholdModel

MODELS: dict[str, type[Model]] = {
    "adaptive": AdaptiveModel,
    "threshold": ThresholdModel,
    "preference": PreferenceModel,
}
