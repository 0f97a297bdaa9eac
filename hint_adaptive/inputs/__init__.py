"""Reads what users write: study files, parameter tables and other libraries' parameter lists."""

from hint_adaptive.inputs.parameters import as_parameters, parameters_for
from hint_adaptive.inputs.study_file import StudyFile, read_study, store_of

__all__ = ["StudyFile", "as_parameters", "parameters_for", "read_study", "store_of"]
