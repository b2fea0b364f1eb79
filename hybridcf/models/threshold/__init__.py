"""The hybrid of user and item neighbourhoods from Zhu (2018), DOI 10.4236/cn.2018.103009."""

from hybridcf.models.threshold.model import ThresholdModel

__all__ = ["ThresholdModel"]
