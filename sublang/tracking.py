"""MLflow, as a mirror of the run folder. No other module imports it.

Runs are addressed by id and never made active, so a caller's own open run is left alone.
"""

import logging
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlparse

from filelock import FileLock

from sublang import console
from sublang.artifacts import digest, flatten
from sublang.errors import SublangError, first_line

_LONGEST_VALUE, _LONGEST_NAME = 6000, 250
_BATCH = 100  # the most parameters that one request may hold
_SQLITE = "sqlite:///"
_LIBRARIES = (
    "sublang",
    "torch",
    "transformers",
    "tokenizers",
    "deepspeed",
    "datasets",
    "mlflow",
    "seqeval",
    "scikit-learn",
)


def versions() -> dict[str, str]:
    return {"python": sys.version.split()[0]} | {name: version(name) for name in _LIBRARIES}


def tracking_uri(beside: Path) -> str:
    """MLFLOW_TRACKING_URI, or else a SQLite file in the folder `beside`."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}{beside / 'mlflow.db'}"
    if uri.startswith(_SQLITE):
        return f"{_SQLITE}{Path(uri.removeprefix(_SQLITE)).absolute()}"
    if urlparse(uri).scheme in ("", "file") and uri != "databricks":
        raise SublangError(
            f"MLFLOW_TRACKING_URI: {uri} is a plain folder, which MLflow no longer takes. "
            "Use sqlite:////path/to/mlflow.db or a server's address, or unset it."
        )
    return uri


def safe_name(name: str) -> str:
    """One part of a metric's name, in characters that MLflow takes. Different names stay different."""
    plain = re.sub(r"[^\w\-]", "_", name, flags=re.ASCII)[:100]
    return name if plain == name and name else f"{plain}.{digest(name)[:8]}"


def _short(value: Any) -> str:
    text, marker = str(value), "... [cut; whole in settings.json]"
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - len(marker)] + marker


class Tracker:
    """A connection to the store. Once that fails, it warns and drops everything, so that the job goes on."""

    def __init__(self, uri: str, experiment: str) -> None:
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # the defaults block for minutes
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
        import mlflow

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        self.entities = mlflow.entities
        self._client: Any = None
        self.experiment_id = ""
        try:
            if uri.startswith(_SQLITE):
                database = Path(uri.removeprefix(_SQLITE))
                database.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(f"{database}.lock"):  # jobs that create the schema at once collide
                    self._connect(mlflow.MlflowClient(uri), experiment, (database.parent / "mlartifacts").as_uri())
            else:
                self._connect(mlflow.MlflowClient(uri), experiment, None)
        except Exception as error:  # stores raise their drivers' errors too
            self._give_up(error)

    def _connect(self, client: Any, name: str, artifacts: str | None) -> None:
        found = client.get_experiment_by_name(name)
        self.experiment_id = found.experiment_id if found else client.create_experiment(name, artifacts)
        self._client = client

    def _give_up(self, error: Exception) -> None:
        self._client = None
        reason = re.sub(r"://[^/\s]*@", "://", first_line(error))
        console.warn(
            f"MLflow failed ({reason:.200}). The job goes on and its files are whole; "
            "the same command, run again, sends what was missed."
        )

    def call(self, method: str, *arguments: Any, **options: Any) -> Any:
        if self._client is not None:
            try:
                return getattr(self._client, method)(*arguments, **options)
            except Exception as error:
                self._give_up(error)
        return None

    @contextmanager
    def run(self, name: str, key: str, tags: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator["Run"]:
        """Open the run that has this key, or start it. It ends FINISHED, FAILED or KILLED with the block."""
        tags = {**{tag: _short(value) for tag, value in tags.items()}, "sublang.key": key}
        found = self.call("search_runs", [self.experiment_id], f"tags.`sublang.key` = '{key}'", max_results=1)
        stored = (
            found[0] if found else self.call("create_run", self.experiment_id, tags=tags, run_name=name[:_LONGEST_NAME])
        )
        run = Run(self, stored, tags)
        if not run.mirrored:
            run.wake()
            run.log_settings(settings)
        status = "FAILED"
        try:
            yield run
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            if run.awake:
                self.call("set_terminated", run.id, status)


class Run:
    def __init__(self, tracker: Tracker, stored: Any, tags: Mapping[str, str]) -> None:
        self._tracker, self._tags = tracker, tags
        self.id: str = stored.info.run_id if stored else ""
        # Whether an earlier command finished this run, so that it already holds what the files do.
        self.mirrored: bool = bool(stored) and stored.info.status == "FINISHED"
        self.awake = False
        self._has_settings = bool(stored and stored.data.params)
        self._sent = {
            (point.key, point.step)
            for name in (stored.data.metrics if stored and not self.mirrored else ())
            for point in tracker.call("get_metric_history", self.id, name) or ()
        }

    def wake(self) -> None:
        """Show it as running until its block ends."""
        if not self.awake:
            self.awake = True
            self._tracker.call("update_run", self.id, "RUNNING")

    def child(self, name: str, key: str, tags: Mapping[str, Any], settings: Mapping[str, Any]) -> Any:
        inherited = {**self._tags, **tags, "mlflow.parentRunId": self.id}
        return self._tracker.run(name, digest([self.id, name, key]), inherited, settings)

    def log_settings(self, settings: Mapping[str, Any]) -> None:
        if self._has_settings:  # MLflow refuses a parameter twice
            return
        make = self._tracker.entities.Param
        self._send("params", [make(_param_name(name), _short(value)) for name, value in flatten(settings).items()])
        self._tracker.call("log_dict", self.id, dict(settings), "settings.json")

    def log_metrics(self, points: Iterable[tuple[str, float, int]]) -> None:
        """Send (name, value, step) points, except those that the run has."""
        fresh = [(name, value, step) for name, value, step in points if (name, step) not in self._sent]
        self._sent.update((name, step) for name, _, step in fresh)
        now, make = int(time.time() * 1000), self._tracker.entities.Metric
        self._send("metrics", [make(name, float(value), now, step) for name, value, step in fresh])

    def log_curves(self, rows: Iterable[Mapping[str, Any]], names: Mapping[str, str]) -> None:
        """Send rows of a log; `names` maps its columns to metric names."""
        self.log_metrics(
            (name, row[column], row["step"]) for row in rows for column, name in names.items() if column in row
        )

    def log_numbers(self, values: Mapping[str, Any], prefix: str) -> None:
        """Send the numbers among `values`, nested ones too, as `prefix/name`."""
        for name, value in values.items():
            if isinstance(value, Mapping):
                self.log_numbers(value, f"{prefix}/{safe_name(name)}")
        numbers = {name: value for name, value in values.items() if type(value) in (int, float)}
        self.log_metrics((f"{prefix}/{safe_name(name)}", value, 0) for name, value in numbers.items())

    def log_files(self, *paths: Path) -> None:
        for path in paths:
            self._tracker.call("log_artifact", self.id, str(path))

    def _send(self, what: str, entries: list[Any]) -> None:
        for start in range(0, len(entries), _BATCH):
            self._tracker.call("log_batch", self.id, **{what: entries[start : start + _BATCH]})


def _param_name(name: str) -> str:
    return ".".join(map(safe_name, name.split(".")))[:_LONGEST_NAME]


def serve(uri: str, port: int) -> NoReturn:
    """Become MLflow's dashboard, on loopback."""
    if uri.startswith(("http://", "https://")):
        raise SublangError("MLFLOW_TRACKING_URI names a server, which is its own dashboard. Open it in a browser.")
    if uri.startswith(_SQLITE) and not Path(uri.removeprefix(_SQLITE)).is_file():
        raise SublangError(f"{uri.removeprefix(_SQLITE)} does not exist. Give a run folder: sublang ui runs/demo.")
    console.note(f"MLflow will be at http://127.0.0.1:{port} in about 20 seconds. Ctrl-C stops it.")
    console.note('It opens on "GenAI". Choose "Model training", at the top left, to see the runs.')
    # The address goes by the environment, where no process list shows a password in it.
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    os.execve(sys.executable, command, {**os.environ, **settings})
