"""Measures recommenders by replaying ratings in time order."""

from hybridcf.evaluation.replay import EvaluationError, evaluate
from hybridcf.evaluation.results import Estimate, Evaluation, Scores
from hybridcf.evaluation.systems import Baselines, Models, System

__all__ = ["Baselines", "Estimate", "Evaluation", "EvaluationError", "Models", "Scores", "System", "evaluate"]
