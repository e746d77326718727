"""The workbench in headless Chromium: `python -m benchmarks.workbench [--quick] [--write]`."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

import sepset as ss
from benchmarks import networks
from benchmarks.report import Section, Target, format_number
from benchmarks.runner import Runner
from benchmarks.temporal import build_chain_model
from sepset.formats import load_any
from sepset.formats.files import MAX_BYTES
from tests.decision.diagrams import build_pig_breeding
from tests.workbench.browsing import launch_chromium

CLICK_TARGETS = {
    "alarm": None,
    "pathfinder": 50,
    "munin": 200,
    "hybrid": 50,
    "pig breeding": 50,
    "dynamic": None,
}  # milliseconds
SENSOR_COUNT = 12
STEP_COUNT = 10  # the timeline's default
OPEN_TARGET = 3.0  # seconds, for munin
FRAME_TARGET = 33.4  # milliseconds: 30 frames a second
METHOD = """\
Each network is served by `sepset serve`, with its kernels already compiled on disk, to headless Chromium at
1400 × 860 with no GPU. The browser and the server share the machine.

- **Open** runs from asking for the page to the first frame with the network and its probabilities.
  A network too wide to read opens on a part of itself, with the whole in the minimap.
  **Start** is the time before that, from the command to its printed address.
- **Click** runs from a click on a state to the end of the first frame with the new bars. Each click
  observes one more leaf of a sampled case, at a zoom where states can be read. Every bar in the page is then
  compared with the library's answer. Pig breeding is the influence diagram of Lauritzen and Nilsson, in which
  the clicks observe each test and fix each decision in turn, and also update every expected utility.
- **Pan** is the time between frames while the canvas is dragged on every frame, with the whole network in
  view and zoomed in.

The hybrid network is alarm with 18 Gaussian variables: 12 sensors of its inner variables, and 6 sums of two
sensors. Each has a mixture as its posterior, and a plot. The dynamic network has 6 coupled hidden chains
with a sensor each, filtered over 10 steps, and each click observes a sensor at the next step.

Neither pgmpy nor pyAgrum has a canvas to compare with."""

PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
CLICK = f"""async (button) => {{
  const output = document.querySelector("output");
  const answered = new Promise((done) => new MutationObserver(done).observe(output, {{ attributes: true }}));
  const start = performance.now();
  button.click();
  await answered;
  await {PAINTED};
  return performance.now() - start;
}}"""
PAN = """async (frames) => {
  const fire = (target, type, x) =>
    target.dispatchEvent(new MouseEvent(type, { bubbles: true, view: window, clientX: x, clientY: 400 }));
  fire(document.querySelector(".react-flow__pane"), "mousedown", 500);
  const times = [];
  for (let frame = 0; frame <= frames; frame++) {
    times.push(await new Promise(requestAnimationFrame));
    fire(window, "mousemove", 500 + 300 * Math.sin(frame / 15));
  }
  fire(window, "mouseup", 500);
  return times.slice(1).map((time, index) => time - times[index]);
}"""
LABELS = "buttons => buttons.map((button) => button.ariaLabel)"


class WorkbenchTiming(NamedTuple):
    start: float
    opening: float
    clicks: list[float]
    far_frames: list[float]
    near_frames: list[float]
    agreed: bool


@contextmanager
def serve_network(path: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as state:
        command = [sys.executable, "-m", "sepset", "serve", str(path)]
        environment = os.environ | {"SEPSET_STATE_DIR": state}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield server.stdout.readline().split()[-1]
            finally:
                server.terminate()


def select_findings(net: Any) -> dict[str, str]:
    """Return the states of a sampled case to click, in order."""
    if isinstance(net, ss.InfluenceDiagram):
        case = net.optimize_strategy().to_network().sample(1, seed=0).iloc[0]
        return {name: case[name] for decision in net.decisions for name in (*net[decision].parents, decision)}
    if isinstance(net, ss.DynamicNetwork):
        case, sensors = (
            net.unroll(STEP_COUNT).sample(1, seed=0).iloc[0],
            [name for name in net if name not in net.interface],
        )
        names = [f"{sensors[step % len(sensors)]}[{step}]" for step in range(STEP_COUNT)]
        return {name: case[name] for name in names}
    case = net.sample(1, seed=0).iloc[0]
    leaves = [name for name in net if not net.dag.children(name) and 0 < len(net[name].states) <= 6]
    return {name: case[name] for name in np.random.default_rng(0).permutation(leaves).tolist()}


def write_hybrid_network(alarm: ss.Network, directory: Path) -> Path:
    sources = [name for name in alarm if alarm.dag.children(name)][:SENSOR_COUNT]
    sensors = [
        ss.GaussianNode(f"{name}_sensor", 3.0 * np.arange(len(alarm[name].states)), parents=[name])
        for name in sources
    ]
    sums = [
        ss.GaussianNode(f"sum{index}", coefficients={sensor.name: 1 for sensor in pair})
        for index, pair in enumerate(batched(sensors, 2, strict=True))
    ]
    ss.save(alarm.with_nodes(*sensors, *sums), path := directory / "hybrid.json")
    return path


def check_displayed_marginals(page: Any, net: Any, evidence: dict[str, str]) -> bool:
    if isinstance(net, ss.InfluenceDiagram):
        net = net.optimize_strategy(evidence).to_network()
    elif isinstance(net, ss.DynamicNetwork):  # the bars show the step of the latest finding
        net = net.unroll(STEP_COUNT)
    truth = net.marginals(evidence).to_dict()
    labels = page.locator(".card[data-type=discrete] button.state").evaluate_all(LABELS)
    for label in labels:
        variable, _, rest = label.partition(" = ")
        state, _, rest = rest.partition(": ")
        if abs(float(rest.partition("%")[0].lstrip("<>")) - 100 * truth[variable][state]) > 0.1001:
            return False
    return bool(labels)


def time_workbench(browser: Any, path: Path, click_count: int, frame_count: int) -> WorkbenchTiming:
    net = load_any(path, None, None, MAX_BYTES)
    case = select_findings(net)
    page = browser.new_page(viewport={"width": 1400, "height": 860})
    page.set_default_timeout(180_000)
    began = time.perf_counter()
    with serve_network(path) as url:
        started = time.perf_counter()
        page.goto(url, wait_until="commit")
        page.wait_for_selector("output[data-answer]:not([data-answer='0'])", state="attached")
        page.wait_for_selector(".card")
        page.evaluate(PAINTED)
        opened = time.perf_counter()
        page.keyboard.press("f")  # fit the whole network in the view
        page.wait_for_timeout(3000)  # a user's initial pause, during which the kernels load
        far_frames = page.evaluate(PAN, frame_count)
        evidence, times, agreed = {}, [], True
        for name in list(case)[:click_count]:
            variable, _, step = name.removesuffix("]").partition("[")
            page.keyboard.press("/")
            page.get_by_role("combobox", name="Name or state").fill(variable)
            page.keyboard.press("Enter")
            if step:
                (slider := page.get_by_role("slider", name="Current step")).fill(step)
                slider.blur()  # a field would take the next shortcut
            page.wait_for_timeout(400)
            evidence[name] = case[name]
            times.append(page.locator(f'.card [aria-label^="{name} = {case[name]}:"]').evaluate(CLICK))
            agreed &= check_displayed_marginals(page, net, evidence)
        near_frames = page.evaluate(PAN, frame_count)
    page.close()
    return WorkbenchTiming(started - began, opened - started, times, far_frames, near_frames, agreed)


def make_upper_bound_target(measure: str, value: float, limit: float, unit: str) -> Target:
    return Target(measure, f"under {limit:g} {unit}", f"{format_number(value)} {unit}", value < limit)


def build_section(timings: dict[str, WorkbenchTiming]) -> Section:
    targets = [
        make_upper_bound_target(
            f"{name}: click to repainted bars, median", median(timing.clicks), limit, "ms"
        )
        for name, timing in timings.items()
        if (limit := CLICK_TARGETS[name])
    ]
    if munin := timings.get("munin"):
        targets += [
            make_upper_bound_target("munin: open", munin.opening, OPEN_TARGET, "s"),
            make_upper_bound_target(
                "munin: mean frame, panning the whole", np.mean(munin.far_frames), FRAME_TARGET, "ms"
            ),
            make_upper_bound_target(
                "munin: mean frame, panning zoomed in", np.mean(munin.near_frames), FRAME_TARGET, "ms"
            ),
        ]
    header = ["Network", "Start, s", "Open, s", "Click, median ms", "Click, worst ms"]
    header += ["Pan the whole, mean ms", "Pan zoomed in, mean ms", "Bars agree"]
    rows = [
        [
            name,
            *map(format_number, (timing.start, timing.opening, median(timing.clicks), max(timing.clicks))),
            *map(format_number, (np.mean(timing.far_frames), np.mean(timing.near_frames))),
            "yes" if timing.agreed else "**no**",
        ]
        for name, timing in timings.items()
    ]
    return Section(
        "The workbench", header, rows, targets, METHOD, all(timing.agreed for timing in timings.values())
    )


def main() -> None:
    runner = Runner("workbench", __doc__, quick="a few clicks on one network", directory=True)
    runner.add_argument("-n", "--networks", nargs="+", choices=CLICK_TARGETS, default=list(CLICK_TARGETS))
    options = runner.parse_args()
    names, clicks, frames = (options.networks[:1], 3, 20) if options.quick else (options.networks, 15, 90)
    subprocess.run([sys.executable, "-c", "import sepset; sepset.warm_up()"], check=True)
    files = networks.find_bif_files(options.directory)
    with tempfile.TemporaryDirectory() as directory, launch_chromium() as browser:
        files["pig breeding"] = Path(directory, "pig_breeding.json")
        ss.save(build_pig_breeding(3), files["pig breeding"])
        files["dynamic"] = Path(directory, "dynamic.json")
        ss.save(build_chain_model(6, 2, 6), files["dynamic"])
        files["hybrid"] = write_hybrid_network(ss.load(files["alarm"]), Path(directory))
        timings = {name: time_workbench(browser, files[name], clicks, frames) for name in names}
    runner.finish("The workbench", [build_section(timings)], options)


if __name__ == "__main__":
    main()
