from concurrent.futures import ThreadPoolExecutor

import pytest

import sepset as ss
from sepset._utils.warning_reports import collect_warnings, warn_caller


def test_collects_distinct_messages_of_its_own_thread_only():
    with pytest.warns(ss.SepsetWarning) as caught, collect_warnings() as messages:
        warn_caller("first")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(warn_caller, "other thread").result()
        warn_caller("first")
    assert messages == ["first"]
    assert [str(warning.message) for warning in caught] == ["other thread"]
