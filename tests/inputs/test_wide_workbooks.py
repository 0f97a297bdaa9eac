import openpyxl
import pytest

import hint_adaptive as ha
from hint_adaptive.inputs.sheets import read_sheet


def saved(path, width):
    book = openpyxl.Workbook()
    for row in ([f"x{k}" for k in range(width)], range(width), range(1, width + 1)):
        book.active.append(list(row))
    book.save(path)
    return path


def test_a_workbook_is_read_whole_or_refused(tmp_path):
    assert read_sheet(saved(tmp_path / "runs.xlsx", 400)).columns[-1].numbers.tolist() == [399, 400]
    with pytest.raises(ha.SpecError, match="more than 1,024 columns"):
        read_sheet(saved(tmp_path / "runs.xlsx", 1025))
