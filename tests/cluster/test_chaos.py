import os

from deploy import kafka
from tests.cluster import chaos, hosts
from tests.services import unavailable


def test_one_fault_of_each_kind_loses_and_doubles_nothing(tmp_path):
    if reason := kafka.missing() or hosts.missing():
        unavailable(reason)
    assert chaos.survive(tmp_path, int(os.environ.get("FAULTS") or len(chaos.FAULTS)))
