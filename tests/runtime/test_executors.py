import os
import signal
import socket
import subprocess
import sys
import time
from http.client import HTTPConnection

import psutil
import pytest

from dgt.runtime import dask_client
from dgt.runtime.dask_executor import DaskExecutor
from dgt.runtime.errors import DgtError, UsageError
from dgt.runtime.executors import ThreadExecutor, open_executor
from dgt.runtime.resources import Resources

distributed = pytest.importorskip("distributed")

TIMEOUT_SECONDS = 60
INTERRUPTED_CLIENT = """
import sys, time
from pathlib import Path
from dgt.cli.options import run_interruptibly
from dgt.cli.process import run_as_process
from dgt.runtime.executors import open_executor
from dgt.runtime.resources import Resources

def run_until_cancelled(directory, item, resources):
    Path(directory, "started").touch()
    try:
        for _ in range(6000):
            resources.check_cancelled()
            time.sleep(0.02)
    finally:
        Path(directory, "stopped").touch()

def submit_job():
    with open_executor(sys.argv[1], 1) as executor:
        executor.map(run_until_cancelled, sys.argv[2], [0], Resources())

run_as_process(lambda: run_interruptibly(submit_job))
"""


@pytest.fixture(scope="module")
def local_executor():
    original_environment = dict(os.environ)
    with open_executor("local", 1) as executor:
        assert os.environ.get("OMP_NUM_THREADS") == original_environment.get("OMP_NUM_THREADS")
        yield executor
    assert os.environ.get("OMP_NUM_THREADS") == original_environment.get("OMP_NUM_THREADS")


@pytest.fixture
def external_cluster():
    """A cluster without a key, as `dask scheduler` starts one."""
    addresses = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    options = {"processes": False, "protocol": "tcp", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", **addresses, **options) as cluster:
        yield cluster


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr(dask_client, "CONNECT_TIMEOUT_SECONDS", 0.5)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_executors_keep_order_report_results_and_raise_job_errors(local_executor):
    def get_element(shared, index, resources):
        if index is None:
            raise DgtError("invalid index")
        return shared[index]

    for executor in (ThreadExecutor(), local_executor):
        reported = []
        results = executor.map(get_element, (len, "b", "c"), [2, 1, 1], Resources(threads=2), reported.append)
        assert (results, sorted(reported)) == (["c", "b", "b"], ["b", "b", "c"])
        with pytest.raises(DgtError, match="invalid index"):
            executor.map(get_element, "abc", [0, None], Resources(threads=2))


def test_local_cluster_listens_only_on_loopback(local_executor):
    process_ids = {os.getpid(), *(child.pid for child in psutil.Process().children(recursive=True))}
    connections = [connection for connection in psutil.net_connections() if connection.pid in process_ids]
    addresses = [connection.laddr.ip for connection in connections if connection.status == "LISTEN"]
    assert len(addresses) >= 2 and set(addresses) == {"127.0.0.1"}


def test_local_cluster_rejects_a_client_without_its_key(local_executor, short_timeout):
    client = local_executor.client
    address = client.scheduler.address
    other_key = distributed.Security.temporary()
    other_key.tls_ca_file = client.security.tls_ca_file  # the client trusts the server, which must refuse
    for url, security in [(address.replace("tls:", "tcp:"), None), (address, None), (address, other_key)]:
        with pytest.raises(DgtError, match="cannot reach"):
            dask_client._connect_client(url, security)
    assert all(worker.startswith("tls://127.0.0.1:") for worker in client.nthreads())


def test_local_cluster_serves_no_data_over_http(local_executor):
    client = local_executor.client
    ports = client.run(lambda dask_worker: dask_worker.http_server.port).values()
    for port in [client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.http_server.port), *ports]:
        for route in ("/health", "/metrics", "/json/identity.json"):
            connection = HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)
            connection.request("GET", route)
            assert connection.getresponse().status == 404
            connection.close()


def test_restarted_worker_runs_the_initializer_before_its_job(local_executor, tmp_path):
    def count_initializations(directory, item, resources):
        if not (directory / "killed").exists():
            (directory / "killed").touch()
            psutil.Process().kill()
        return len(os.environ.get("INITIALIZED", ""))

    executor = DaskExecutor(local_executor.client)
    executor.prepare(lambda: os.environ.update(INITIALIZED=os.environ.get("INITIALIZED", "") + "x"))
    assert executor.map(count_initializations, tmp_path, [0, 1], Resources()) == [1, 1]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_the_task_and_leaves_an_external_cluster_running(external_cluster, tmp_path):
    address = external_cluster.scheduler_address
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED_CLIENT, address, tmp_path],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    ) as client:
        wait_until((tmp_path / "started").exists)
        client.send_signal(signal.SIGINT)
    assert client.returncode == 130
    wait_until((tmp_path / "stopped").exists)
    with open_executor(address, 1) as executor:
        assert executor.map(lambda shared, *_: shared, 7, [0], Resources()) == [7]


def test_worker_with_another_version_is_rejected(local_executor, monkeypatch):
    monkeypatch.setattr("dgt.__version__", "0.0.0")
    with pytest.raises(DgtError, match=r"install dgt 0\.0\.0"):
        dask_client._check_workers(local_executor.client, "local")


@pytest.mark.parametrize("is_listening", [False, True])
def test_closed_or_unresponsive_port_is_an_error(short_timeout, is_listening):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if is_listening:
            server.listen()
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        with (
            pytest.raises(DgtError, match=f"cannot reach the Dask scheduler at {address}"),
            open_executor(address, 1),
        ):
            pass


def test_scheduler_without_workers_is_an_error(monkeypatch):
    monkeypatch.setattr(dask_client, "CONNECT_TIMEOUT_SECONDS", 2)
    with pytest.raises(DgtError, match="has no workers"), open_executor("local", 0):
        pass


@pytest.mark.parametrize("address", ["", "locl", "tcp://", "tcp://127.0.0.1:port"])
def test_malformed_address_is_a_usage_error(address):
    with pytest.raises(UsageError, match="tcp://HOST:PORT"), open_executor(address, 1):
        pass


@pytest.mark.parametrize("package", ["distributed", "cryptography"])
def test_missing_package_error_names_the_extra(monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(UsageError, match=rf"{package}.*dgt\[distributed\]"), open_executor("local", 1):
        pass
