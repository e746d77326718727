"""Each feature through the library, the CLI and the server: `python -m benchmarks.interfaces`."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median_low
from subprocess import PIPE
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from typing import Any
from urllib.parse import parse_qs, urlsplit

import psutil

import sepset as ss
from benchmarks.features import FEATURES, Feature, Size, write_inputs
from benchmarks.report import Section, format_number
from benchmarks.runner import Runner
from benchmarks.timing import get_subprocess_environment

METHOD = """\
Wall time in milliseconds. The inputs are generated from `--seed`. Compiled kernels are already on disk.
A cold figure is one run. A warm one is the median of later calls, which cycle through 20 cases.

- **Library, cold** is a new script, from its start to its first answer, with imports and loading. *Loads*
  names the heavy packages that it needed. **Warm** is the call alone, in machine code.
- **CLI** is from start to exit. It also prints or writes the answer, and `identify` adds the adjustment sets.
- **Server, first** is the first request to a new `sepset serve`, while that still loads its kernels.
  **Warm** is once the server is idle. A dash means that the interface has no such call, or that it is
  not timed.

`k-best` lists 10, `estimate` draws 10,000 samples, and `sensitivity` makes a tornado. `bootstrap` takes 10
resamples of binned columns, and `impute` fills 3% of the cells. The last column is the input: a network of
2 to 4 states a variable, a mixed one of Gaussian, logistic and binary nodes, a CSV file, or a sequence. No
peer runs, and no answers are compared."""
SIZES = {
    "small": Size(15, 12, 500, 50, 10, 500, 5, 12),
    "large": Size(1000, 60, 100_000, 20_000, 20, 3000, 10, 60),
}
HEADER = [
    "Feature",
    "Size",
    "Library, cold",
    "Loads",
    "Library, warm",
    "CLI",
    "Server, first",
    "Server, warm",
    "Input",
]
_WARM_CALLS, _WARM_SECONDS = 200, 0.2
_SINGLE_CALL_SECONDS = 2  # a slower call is not repeated, since loading kernels takes much less
_IDLE_PERCENT = 15
_SEPSET = [sys.executable, "-m", "sepset"]
_SCRIPT = """
import itertools, json, os, sys, time
import sepset as ss
with open("cases.json") as file:
    cases = itertools.cycle(json.load(file))
net = {load}
def timed(variable, state, evidence, at_least, outcome, column, rows, scenarios, **others):
    start = time.perf_counter()
    {call}
    return time.perf_counter() - start
timed(**next(cases))
print(*[name for name in ("llvmlite", "pandas", "scipy") if name in sys.modules], sep=", ", flush=True)
os.environ["SEPSET_JIT"] = "always"
for line in sys.stdin:
    print(timed(**next(cases)), flush=True)
"""

Case = dict[str, Any]


@contextmanager
def start_process(command: list[str], directory: Path) -> Iterator[subprocess.Popen[str]]:
    """Start `command` in `directory`, and terminate it when the block exits."""
    environment = get_subprocess_environment()
    environment["PYTHONPATH"] = str(Path(ss.__file__).parents[1])
    with TemporaryDirectory() as state:  # isolates each server's recovery files
        environment["SEPSET_STATE_DIR"] = state
        with subprocess.Popen(
            command, cwd=directory, env=environment, stdin=PIPE, stdout=PIPE, text=True
        ) as process:
            try:
                yield process
            finally:
                process.terminate()


def check_exit(process: subprocess.Popen[str]) -> None:
    """Wait for `process`, and raise if it failed, so that a failure is not recorded as a timing."""
    process.communicate()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)


def measure_warm_time(time_call: Callable[[], float]) -> float:
    """Return the median seconds of the later calls. Early calls may load kernels or replan."""
    seconds = [time_call()]
    if seconds[0] > _SINGLE_CALL_SECONDS:
        return seconds[0]
    seconds.append(time_call())
    while len(seconds) < _WARM_CALLS and sum(seconds) - max(seconds) < _WARM_SECONDS:
        seconds.append(time_call())
    return median_low(seconds[(len(seconds) - 1) // 2 :])


def time_library(feature: Feature, directory: Path) -> tuple[float, str, float]:
    loader = {"dynamic.json": "load_dynamic", "diagram.json": "load_diagram"}.get(feature.model, "load")
    load = f"ss.{loader}({feature.model!r})" if feature.model else "None"
    script = _SCRIPT.format(load=load, call=feature.library)
    start = perf_counter()
    with start_process([sys.executable, "-c", script], directory) as process:
        loaded = process.stdout.readline().strip()
        cold = perf_counter() - start

        def time_call() -> float:
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline())

        return cold, loaded, measure_warm_time(time_call)


def time_cli(feature: Feature, directory: Path, case: Case) -> float:
    start = perf_counter()
    with start_process([*_SEPSET, *feature.cli.format(**case).split()], directory) as process:
        check_exit(process)
        return perf_counter() - start


class WorkbenchClient:
    """An HTTP connection to the workbench server at `url`."""

    def __init__(self, url: str) -> None:
        address = urlsplit(url)
        self._connection = HTTPConnection(address.netloc, timeout=120)
        self._headers = {"Authorization": f"Bearer {parse_qs(address.query)['token'][0]}"}

    def send_request(self, method: str, body: bytes = b"{}") -> Any:
        self._connection.request("POST", f"/api/{method}", body, self._headers)
        response = self._connection.getresponse()
        answer = json.load(response)
        if "error" in answer:
            raise RuntimeError(f"{method}: {answer['error']['message']}")
        return answer

    def close(self) -> None:
        self._connection.close()


def time_server(feature: Feature, directory: Path, cases: list[Case]) -> tuple[float, float]:
    method, *fields = feature.server.split()
    with (
        start_process(
            [*_SEPSET, "serve", feature.model or "model.bif", "--no-browser"], directory
        ) as process,
        closing(WorkbenchClient(process.stdout.readline().split()[-1])) as client,
    ):
        case_cycle, constants = cycle(cases), {}
        texts = {name: text for name, _, text in (field.partition("=") for field in fields)}
        for name, text in texts.items():
            if name in ("upload", "attach"):
                constants |= client.send_request(f"upload?name={text}", (directory / text).read_bytes())
            elif text:
                constants[name] = json.loads(text)
        if texts.pop("attach", None):
            body = {"revision": client.send_request("status")["revision"], "upload": constants["upload"]}
            client.send_request("attach", json.dumps(body).encode())

        def time_request() -> float:
            values = next(case_cycle) | client.send_request("status") | constants
            body = json.dumps({name: values[name] for name in texts}).encode()
            start = perf_counter()
            client.send_request(method, body)
            return perf_counter() - start

        first = time_request()
        server = psutil.Process(process.pid)
        while client.send_request("status")["compiling"]:
            sleep(0.05)
        while server.cpu_percent(0.1) > _IDLE_PERCENT:  # the server loads kernels in the background
            pass
        return first, measure_warm_time(time_request)


def measure_feature(feature: Feature, directory: Path, cases: list[Case]) -> list[str]:
    def format_milliseconds(*seconds: float) -> list[str]:
        return [format_number(elapsed * 1e3) for elapsed in seconds]

    cold, loaded, warm = time_library(feature, directory)
    cli = format_milliseconds(time_cli(feature, directory, cases[0])) if feature.cli else ["–"]
    server = format_milliseconds(*time_server(feature, directory, cases)) if feature.server else ["–", "–"]
    return [*format_milliseconds(cold), loaded or "–", *format_milliseconds(warm), *cli, *server]


def main() -> None:
    runner = Runner("interfaces", __doc__, quick="the small inputs only")
    runner.add_argument("-f", "--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    runner.add_argument("--seed", type=int, default=9, help="of the inputs")
    options = runner.parse_args()
    ss.warm_up()
    rows = []
    for title in ["small"] if options.quick else SIZES:
        with TemporaryDirectory() as temporary:
            directory, size = Path(temporary), SIZES[title]
            cases = write_inputs(directory, size, options.seed)
            time_cli(FEATURES["query"], directory, cases[0])  # untimed: it writes the bytecode
            for name in options.features:
                feature = FEATURES[name]
                subject = feature.subject.format(**size._asdict())
                rows.append([name, title, *measure_feature(feature, directory, cases), subject])
                print(*rows[-1], sep=" | ", file=sys.stderr)
    rows.sort(key=lambda row: options.features.index(row[0]))
    runner.finish("Interfaces", [Section("Every feature", HEADER, rows, note=METHOD)], options)


if __name__ == "__main__":
    main()
