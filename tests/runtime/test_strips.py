import pytest

from sedge._runtime._windows import map_strips


@pytest.mark.parametrize("n_rows", [0, 1, 2, 7, 12])
@pytest.mark.parametrize(("n_jobs", "max_rows"), [(1, None), (3, None), (2, 4)])
def test_strips_cover_each_row_once(n_rows, n_jobs, max_rows):
    strips = []
    map_strips(strips.append, n_rows, n_jobs, max_rows=max_rows)
    rows = [range(strip.start, strip.stop) for strip in strips]
    assert sorted(row for each in rows for row in each) == list(range(n_rows))
    assert all(0 < len(each) <= (max_rows or -(-n_rows // n_jobs)) for each in rows)
