import pytest

from snowbridge_py.connectors.aws.settings import AwsSettings
from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.connectors.object_stores.cloud import CloudStore
from snowbridge_py.connectors.object_stores.local import LocalStore
from snowbridge_py.connectors.object_stores.store import LOCKED
from tests.support.object_stores import S3_ENVIRONMENT

LOCK = "_upkeep/lock"


@pytest.fixture
def in_s3(monkeypatch):
    for name, value in S3_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)

    def in_s3(bucket):
        options = bucket.options()
        return CloudStore(options.pop("url"), AwsSettings(**options), "", None)

    return in_s3


@pytest.fixture(params=["disk", "moto", "minio"])
def store(request, tmp_path, in_s3):
    if request.param == "disk":
        return LocalStore(str(tmp_path))
    return in_s3(request.getfixturevalue(f"{request.param}_bucket"))


def test_delete_removes_only_its_keys_and_minds_no_missing_one(store):
    odd = ["a=b%2Fc/d e+f:g", "é/<&>#?"]
    for key in [*odd, "kept"]:
        store.put(key, b"data")
    store.delete([])
    store.delete(["missing/key", *odd])
    assert [one.key for one in store.objects()] == ["kept"]


def test_a_lock_has_one_holder_at_a_time(store):
    for _ in range(2):
        with store.locked(LOCK) as check:
            with pytest.raises(ServiceError, match=r"another run .*holds the lock") as refusal, store.locked(LOCK):
                pass
            assert refusal.value.code == LOCKED
            check()
