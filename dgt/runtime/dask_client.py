"""Starting a private Dask cluster, or connecting to an existing one."""

import os
import queue
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

import dgt
from dgt.runtime.errors import DgtError, UsageError

CONNECT_TIMEOUT_SECONDS = 4


@contextmanager
def open_client(scheduler: str, worker_count: int) -> Iterator[Any]:
    """Yield a `distributed.Client` for the address `scheduler`, or for new processes if it is "local"."""
    for package in ["distributed", *(["cryptography"] if scheduler == "local" else [])]:
        if not find_spec(package):
            raise UsageError(f"--scheduler requires the package {package}: pip install 'dgt[distributed]'")
    import dask.config
    import distributed.utils

    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}))
        # Dask logs a traceback for each failure that dgt reports in one line.
        stack.enter_context(distributed.utils.silence_logging_cmgr("CRITICAL"))
        address, security = scheduler, None
        if scheduler == "local":
            cluster = stack.enter_context(_start_local_cluster(worker_count))
            address, security = cluster.scheduler_address, cluster.security
        client = _connect_client(address, security)
        stack.callback(client.close)
        _check_workers(client, address)
        yield client


@contextmanager
def _start_local_cluster(worker_count: int) -> Iterator[Any]:
    """Yield a cluster on the loopback interface that accepts only clients with its temporary TLS key."""
    import dask.config
    from distributed import LocalCluster, Security

    settings = {
        # A worker that was fetching data from a dead one would otherwise retry for 30 s.
        "distributed.comm.timeouts.connect": CONNECT_TIMEOUT_SECONDS,
        # The HTTP servers cannot be disabled and do not check the key, so they get no routes.
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    original_names = set(os.environ)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(settings))
        # Dask adds OMP_NUM_THREADS=1 and similar variables to this process whenever it spawns a worker.
        worker_variables = {"PYTHONHASHSEED", *dask.config.get("distributed.nanny.pre-spawn-environ")}
        added_names = {"PYTHONWARNINGS", *worker_variables} - original_names
        stack.callback(_remove_variables, added_names)
        # After Ctrl-C, multiprocessing's helper process would warn about the semaphores that it removes.
        os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
        cluster = LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            memory_limit=0,  # dgt enforces its own budget
            security=Security.temporary(),
            protocol="tls",
            # All three addresses are needed: by default the HTTP servers listen on every interface.
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs="CRITICAL",
        )
        stack.enter_context(cluster)
        _remove_variables(added_names)
        yield cluster


def _remove_variables(names: set[str]) -> None:
    for name in names:
        os.environ.pop(name, None)


def _connect_client(address: str, security: Any) -> Any:
    import distributed

    class Client(distributed.Client):
        def __del__(self) -> None:
            """Do nothing: Dask's finalizer deadlocks if a failed client is collected as another starts."""

    try:
        url = urlsplit(address if "://" in address else f"tcp://{address}")
        is_valid = url.scheme in ("tcp", "tls") and url.hostname and url.port
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UsageError(f"--scheduler must be local, tcp://HOST:PORT or tls://HOST:PORT; got {address!r}")
    results: queue.SimpleQueue = queue.SimpleQueue()

    def create_client() -> None:
        try:
            results.put(
                Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False, security=security)
            )
        except Exception as error:  # a wrong protocol or certificate raises one of several types
            results.put(error)

    # On a thread, because Dask's timeout does not cover a port that accepts a connection and never replies.
    threading.Thread(target=create_client, daemon=True).start()
    try:
        result = results.get(timeout=1.5 * CONNECT_TIMEOUT_SECONDS)
    except queue.Empty:
        result = TimeoutError()
    if isinstance(result, Exception):
        cause = str(result.__cause__ or result).rpartition(">: ")[2] or "no response"
        raise DgtError(f"cannot reach the Dask scheduler at {address}: {cause}")
    return result


def _check_workers(client: Any, address: str) -> None:
    """Raise `DgtError` unless the cluster has a worker, and every worker has this version of dgt."""

    def get_installed_version() -> str | None:  # nested, so that it is sent by value to a worker without dgt
        from importlib import import_module

        try:
            return import_module("dgt").__version__
        except ImportError:
            return None

    try:
        client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
    except TimeoutError:
        raise DgtError(f"the scheduler at {address} has no workers; run `dask worker {address}`") from None
    for worker, version in client.run(get_installed_version).items():
        if version != dgt.__version__:
            installed = f"dgt {version}" if version else "no dgt"
            raise DgtError(f"the worker at {worker} has {installed}; install dgt {dgt.__version__} there")
