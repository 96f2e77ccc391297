"""Chooses the label among the columns of a `SampleTable`, and encodes it. Lists and layouts make those tables."""

from imagedata._labels.choosing import ChosenLabels, choose_labels
from imagedata._labels.rules import FOLDER, LabelRules
from imagedata._labels.table import SampleTable

__all__ = ["FOLDER", "ChosenLabels", "LabelRules", "SampleTable", "choose_labels"]
