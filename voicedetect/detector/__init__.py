"""All stages as one module, and its checkpoint. Nothing here knows Lightning or Hydra."""

from voicedetect.detector.detector import Detector
from voicedetect.detector.prediction import Prediction

__all__ = ["Detector", "Prediction"]
