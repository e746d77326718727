"""Small networks, most from textbooks, for trying the library and checking it against known answers."""

from collections.abc import Callable
from typing import Any

import sepset as ss
from sepset.errors import ModelError, suggest_choices
from sepset.model import Node, NoisyOr
from sepset.network import Network

_BITS = ("0", "1")
_NO_YES = ("no", "yes")
_YES_NO = ("yes", "no")


def _build_student() -> Network:
    grades = {
        ("low", "easy"): [0.3, 0.4, 0.3],
        ("low", "hard"): [0.05, 0.25, 0.7],
        ("high", "easy"): [0.9, 0.08, 0.02],
        ("high", "hard"): [0.5, 0.3, 0.2],
    }
    letters = {"A": [0.1, 0.9], "B": [0.4, 0.6], "C": [0.99, 0.01]}
    return Network(
        [
            Node("Difficulty", ["easy", "hard"], [0.6, 0.4], title="Difficulty of the course"),
            Node("Intelligence", ["low", "high"], [0.7, 0.3], title="Intelligence of the student"),
            Node(
                "Grade", ["A", "B", "C"], grades, ["Intelligence", "Difficulty"], title="Grade in the course"
            ),
            Node("SAT", ["low", "high"], [[0.95, 0.05], [0.2, 0.8]], ["Intelligence"], title="SAT score"),
            Node("Letter", ["weak", "strong"], letters, ["Grade"], title="Letter of recommendation"),
        ],
        description="A student's grade, test score and reference, from Koller and Friedman. "
        "It shows causal, evidential and intercausal reasoning.",
    )


def _build_six_binary() -> Network:
    one_parent = [[0.8, 0.2], [0.1, 0.9]]
    two_parents = [[[0.8, 0.2], [0.2, 0.8]], [[0.2, 0.8], [0.1, 0.9]]]
    return Network(
        [
            Node("A", _BITS, [0.8, 0.2]),
            Node("B", _BITS, [0.9, 0.1]),
            Node("C", _BITS, one_parent, ["A"]),
            Node("D", _BITS, two_parents, ["A", "B"]),
            Node("E", _BITS, two_parents, ["C", "D"]),
            Node("F", _BITS, one_parent, ["C"]),
        ],
        description="Six binary variables with one loop, small enough to eliminate on paper.",
    )


def _build_icy_road() -> Network:
    return Network(
        [
            Node("Snow", _NO_YES, [0.8, 0.2]),
            Node("Ice", _NO_YES, [[0.9, 0.1], [0.3, 0.7]], ["Snow"]),
            Node("Slippery", _NO_YES, [[0.99, 0.01], [0.1, 0.9]], ["Ice"]),
            Node("Fall", _NO_YES, [[0.95, 0.05], [0.2, 0.8]], ["Slippery"]),
        ],
        description="A chain from snow to a fall: the chance of a whole story is one entry from each table, "
        "multiplied. The rows for snow, for ice and for a road that is not slippery are illustrative.",
    )


def _build_or_gate() -> Network:
    return Network(
        [
            Node("X1", _BITS, [0.5, 0.5]),
            Node("X2", _BITS, [0.5, 0.5]),
            Node("Y", _BITS, [[[1, 0], [0, 1]], [[0, 1], [0, 1]]], ["X1", "X2"], title="X1 or X2"),
        ],
        description="Two fair bits and their OR. Once the output is 1, either input explains the other away.",
    )


def _build_two_coins() -> Network:
    toss = {"fair": [0.5, 0.5], "biased": [0.9, 0.1]}
    return Network(
        [
            Node("Coin", ["fair", "biased"], [0.5, 0.5], title="The coin drawn"),
            Node("First", ["heads", "tails"], toss, ["Coin"], title="First toss"),
            Node("Second", ["heads", "tails"], toss, ["Coin"], title="Second toss"),
        ],
        description="A fair or a biased coin is drawn, and tossed twice. "
        "The tosses are independent only given the coin.",
    )


def _build_sprinkler() -> Network:
    wet = [[[1.0, 0.0], [0.1, 0.9]], [[0.1, 0.9], [0.01, 0.99]]]
    return Network(
        [
            Node("Cloudy", _NO_YES, [0.5, 0.5]),
            Node("Sprinkler", _NO_YES, [[0.5, 0.5], [0.9, 0.1]], ["Cloudy"]),
            Node("Rain", _NO_YES, [[0.8, 0.2], [0.2, 0.8]], ["Cloudy"]),
            Node("WetGrass", _NO_YES, wet, ["Sprinkler", "Rain"], title="Wet grass"),
        ],
        description="Rain or a sprinkler wets the grass, with the numbers of Russell and Norvig.",
    )


def _build_asia() -> Network:
    either = [[[1, 0], [1, 0]], [[1, 0], [0, 1]]]
    dysp = [[[0.9, 0.1], [0.8, 0.2]], [[0.7, 0.3], [0.1, 0.9]]]
    return Network(
        [
            Node("asia", _YES_NO, [0.01, 0.99], title="Recent visit to Asia"),
            Node("tub", _YES_NO, [[0.05, 0.95], [0.01, 0.99]], ["asia"], title="Tuberculosis"),
            Node("smoke", _YES_NO, [0.5, 0.5], title="Smoker"),
            Node("lung", _YES_NO, [[0.1, 0.9], [0.01, 0.99]], ["smoke"], title="Lung cancer"),
            Node("bronc", _YES_NO, [[0.6, 0.4], [0.3, 0.7]], ["smoke"], title="Bronchitis"),
            Node("either", _YES_NO, either, ["lung", "tub"], title="Lung cancer or tuberculosis"),
            Node("xray", _YES_NO, [[0.98, 0.02], [0.05, 0.95]], ["either"], title="Positive chest X-ray"),
            Node("dysp", _YES_NO, dysp, ["bronc", "either"], title="Shortness of breath"),
        ],
        description="The chest clinic of Lauritzen and Spiegelhalter (1988), with bnlearn's names.",
    )


def _build_car_insurance() -> Network:
    """Build the network of the knowledge engineering guide, with positions, roles, costs and cases."""
    style = {"young": [0.65, 0.35], "middle": [0.88, 0.12], "senior": [0.94, 0.06]}
    mileage = {"young": [0.55, 0.45], "middle": [0.4, 0.6], "senior": [0.8, 0.2]}
    car = {"young": [0.75, 0.25], "middle": [0.85, 0.15], "senior": [0.95, 0.05]}
    collision = [[[0.98, 0.02], [0.96, 0.04]], [[0.85, 0.15], [0.72, 0.28]]]
    theft = [[[0.998, 0.002], [0.99, 0.01]], [[0.992, 0.008], [0.95, 0.05]]]
    claim = NoisyOr({"Collision": {"yes": 0.8}, "Theft": {"yes": 0.95}}, leak=0.02)
    payout = [[[1.0, 0.0, 0.0], [1.0, 0.0, 0.0]], [[0.1, 0.65, 0.25], [0.05, 0.05, 0.9]]]
    nodes = [
        Node("Age", ["young", "middle", "senior"], [0.2, 0.55, 0.25], title="Driver's age"),
        Node("Style", ["careful", "reckless"], style, ["Age"], title="Driving style"),
        Node("Mileage", ["low", "high"], mileage, ["Age"], title="Yearly mileage"),
        Node("Car", ["family", "sports"], car, ["Age"], title="Kind of car"),
        Node("Parking", ["garage", "street"], [0.4, 0.6], title="Parking at night"),
        Node("Tickets", _NO_YES, [[0.9, 0.1], [0.5, 0.5]], ["Style"], title="Speeding tickets"),
        Node("Points", _NO_YES, [[0.98, 0.02], [0.2, 0.8]], ["Tickets"], title="Points on the licence"),
        Node(
            "Telematics", ["smooth", "harsh"], [[0.85, 0.15], [0.2, 0.8]], ["Style"], title="Telematics trial"
        ),
        Node("Collision", _NO_YES, collision, ["Style", "Mileage"], title="Collision this year"),
        Node("Theft", _NO_YES, theft, ["Car", "Parking"], title="Theft this year"),
        Node("Claim", _NO_YES, claim, title="Claim this year"),
        Node("Payout", ["none", "small", "large"], payout, ["Claim", "Theft"]),
    ]
    costs = {"Age": 1, "Car": 1, "Parking": 2, "Mileage": 5, "Points": 3, "Tickets": 15, "Telematics": 40}
    faults = {"Style": ["reckless"], "Collision": ["yes"], "Theft": ["yes"]}
    rows = [
        {"Age": 500},
        {"Style": 250, "Mileage": 500, "Car": 750, "Parking": 1000},
        {"Tickets": 0, "Telematics": 250, "Collision": 500, "Theft": 875},
        {"Points": 0, "Claim": 625, "Payout": 1000},
    ]
    positions = {name: (x, 165 * level) for level, row in enumerate(rows) for name, x in row.items()}
    roles = dict.fromkeys(costs, "observation") | dict.fromkeys(faults, "fault")
    return Network(
        [
            node.replace(
                position=positions[node.name],
                role=roles.get(node.name, "auxiliary"),
                cost=costs.get(node.name),
                faults=faults.get(node.name),
            )
            for node in nodes
        ],
        description="What an applicant for car insurance is likely to claim in a year, and what is worth "
        "finding out first. The numbers and costs are illustrative: they come from no data.",
        cases={
            "Young driver, sports car": {"Age": "young", "Car": "sports", "Parking": "street"},
            "Young driver, smooth trial": {"Age": "young", "Telematics": "smooth"},
            "Caught speeding": {"Age": "middle", "Tickets": "yes", "Points": "yes"},
            "Large payout": {"Parking": "garage", "Payout": "large"},
        },
    )


def _build_blood_pressure() -> Network[Any]:
    return Network(
        [
            Node("Sex", ["female", "male"], [0.5, 0.5]),
            ss.GaussianNode("Age", 50, std=12),
            ss.GaussianNode("Height", {"female": 165, "male": 178}, std=[6, 7], parents=["Sex"]),
            ss.GaussianNode("Weight", -105, {"Height": 1.0, "Age": 0.2}, std=10),
            Node("Treated", _NO_YES, [0.7, 0.3]),
            ss.GaussianNode("Pressure", [80, 62], {"Age": 0.5, "Weight": 0.4}, std=8, parents=["Treated"]),
            ss.LogisticNode("Stroke", _NO_YES, -9, {"Pressure": 0.05}),
        ],
        description="Discrete, Gaussian and logistic nodes together. The numbers are illustrative.",
    )


def _build_pump_plant() -> Network[Any]:
    states, pumps = ["ok", "failed"], ["Pump1", "Pump2", "Pump3"]
    return Network(
        [
            *(Node(pump, states, [0.8, 0.2]) for pump in pumps),
            Node("Power", states, [0.95, 0.05]),
            Node("Cooling", states, ss.KOutOfN(2, dict.fromkeys(pumps, "failed"))),
            Node("Plant", states, ss.KOutOfN(1, {"Cooling": "failed", "Power": "failed"})),
            ss.EquationNode("Downtime", "If(Plant = 'failed', Gamma(4, If(Power = 'failed', 6, 3)), 0)"),
            ss.EquationNode("Rate", "Triangular(2, 3, 6)"),
            ss.EquationNode("Loss", "Downtime * Rate"),
        ],
        description="A fault tree, with equations for the loss. The numbers are illustrative.",
    )


_BUILDERS: dict[str, Callable[[], Network]] = {
    "student": _build_student,
    "six_binary": _build_six_binary,
    "icy_road": _build_icy_road,
    "or_gate": _build_or_gate,
    "two_coins": _build_two_coins,
    "sprinkler": _build_sprinkler,
    "asia": _build_asia,
    "car_insurance": _build_car_insurance,
}
_HYBRID_BUILDERS = {"blood_pressure": _build_blood_pressure, "pump_plant": _build_pump_plant}
EXAMPLES = tuple(_BUILDERS)
HYBRID_EXAMPLES = tuple(_HYBRID_BUILDERS)


def _validate_name(name: str, names: tuple[str, ...], kind: str) -> None:
    if name not in names:
        raise ModelError(f"There is no {kind} {name!r}. {suggest_choices(name, names)}")


def example(name: str) -> Network:
    """Return a built-in example network.

    Args:
        name: One of `ss.examples.EXAMPLES`, which are discrete, or of `ss.examples.HYBRID_EXAMPLES`.

    Returns:
        The network.

    Raises:
        ModelError: If there is no example with this name.

    Example:
        >>> ss.example("sprinkler").variables
        ('Cloudy', 'Sprinkler', 'Rain', 'WetGrass')
    """
    _validate_name(name, EXAMPLES + HYBRID_EXAMPLES, "example")
    return (_BUILDERS | _HYBRID_BUILDERS)[name]().replace(name=name)


def _build_umbrella() -> ss.InfluenceDiagram:
    return ss.InfluenceDiagram(
        [
            Node("Weather", ["dry", "rain"], [0.7, 0.3]),
            Node("Forecast", ["sunny", "rainy"], [[0.8, 0.2], [0.2, 0.8]], ["Weather"]),
            ss.DecisionNode("Umbrella", ["leave", "take"], ["Forecast"]),
            ss.UtilityNode("Comfort", [[100, 60], [0, 70]], ["Weather", "Umbrella"]),
        ],
        description="Whether to take an umbrella, given a forecast. The numbers are illustrative.",
    )


def _build_oil_wildcatter() -> ss.InfluenceDiagram:
    readings = {"dry": [0.1, 0.3, 0.6, 0], "wet": [0.3, 0.4, 0.3, 0], "soaking": [0.5, 0.4, 0.1, 0]}
    rows = {("yes", oil): row for oil, row in readings.items()} | {
        ("no", oil): [0, 0, 0, 1] for oil in readings
    }
    return ss.InfluenceDiagram(
        [
            Node("Oil", list(readings), [0.5, 0.3, 0.2]),
            ss.DecisionNode("Test", _NO_YES),
            Node("Reading", ["closed", "open", "diffuse", "none"], rows, ["Test", "Oil"]),
            ss.DecisionNode("Drill", _NO_YES, ["Reading"]),
            ss.UtilityNode("Fee", [0, -10], ["Test"]),
            ss.UtilityNode("Payoff", [[0, -70], [0, 50], [0, 200]], ["Oil", "Drill"]),
        ],
        description="Whether to pay for a seismic test, and then whether to drill, from Raiffa.",
    )


_DIAGRAM_BUILDERS = {"umbrella": _build_umbrella, "oil_wildcatter": _build_oil_wildcatter}
DIAGRAM_EXAMPLES = tuple(_DIAGRAM_BUILDERS)


def load_example_diagram(name: str) -> ss.InfluenceDiagram:
    """Return a built-in example of an influence diagram.

    Args:
        name: One of `ss.examples.DIAGRAM_EXAMPLES`.

    Returns:
        The diagram.

    Raises:
        ModelError: If there is no example with this name.

    Example:
        >>> ss.load_example_diagram("oil_wildcatter").decisions
        ('Test', 'Drill')
    """
    _validate_name(name, DIAGRAM_EXAMPLES, "example diagram")
    return _DIAGRAM_BUILDERS[name]().replace(name=name)


def _build_umbrella_world() -> ss.DynamicNetwork:
    return ss.DynamicNetwork(
        [
            Node("Rain", _NO_YES, [[0.7, 0.3], [0.3, 0.7]], ["Rain[t-1]"]),
            Node("Umbrella", _NO_YES, [[0.8, 0.2], [0.1, 0.9]], ["Rain"]),
        ],
        initial={"Rain": [0.5, 0.5]},
        description="Each day's rain is inferred from an umbrella, from Russell and Norvig.",
    )


def _build_machine_wear() -> ss.DynamicNetwork:
    unserviced: dict[str, list[list[float]]] = {
        "standard": [[0.8, 0.19, 0.01], [0, 0.75, 0.25], [0, 0, 1]],
        "premium": [[0.93, 0.07, 0], [0, 0.9, 0.1], [0, 0, 1]],
    }
    wear = [[rows, [[0.97, 0.03, 0]] * 3] for rows in unserviced.values()]
    return ss.DynamicNetwork(
        [
            Node("Bearing", list(unserviced), [0.7, 0.3]),
            Node("Wear", ["none", "worn", "failed"], wear, ["Bearing", "Service[t-1]", "Wear[t-1]"]),
            Node("Vibration", ["low", "high"], [[0.95, 0.05], [0.4, 0.6], [0.05, 0.95]], ["Wear"]),
            Node("Service", _NO_YES, [[0.98, 0.02], [0.75, 0.25]], ["Vibration"]),
        ],
        initial={"Wear": [0.95, 0.05, 0]},
        static="Bearing",
        description="A machine wears out, vibrates and is serviced. The numbers are illustrative.",
    )


_DYNAMIC_BUILDERS = {"umbrella_world": _build_umbrella_world, "machine_wear": _build_machine_wear}
DYNAMIC_EXAMPLES = tuple(_DYNAMIC_BUILDERS)


def load_example_dynamic(name: str) -> ss.DynamicNetwork:
    """Return a built-in example of a dynamic network.

    Args:
        name: One of `ss.examples.DYNAMIC_EXAMPLES`.

    Returns:
        The dynamic network.

    Raises:
        ModelError: If there is no example with this name.

    Example:
        >>> world = ss.load_example_dynamic("umbrella_world")
        >>> round(world.filter([{"Umbrella": "yes"}] * 2)[1]["Rain"]["yes"], 3)
        0.883
    """
    _validate_name(name, DYNAMIC_EXAMPLES, "dynamic example")
    return _DYNAMIC_BUILDERS[name]().replace(name=name)


ALL_EXAMPLES = EXAMPLES + HYBRID_EXAMPLES + DIAGRAM_EXAMPLES + DYNAMIC_EXAMPLES


def load_any_example(name: str) -> Network | ss.InfluenceDiagram | ss.DynamicNetwork:
    """Return the example of whichever kind has this `name`."""
    _validate_name(name, ALL_EXAMPLES, "example")
    if name in DYNAMIC_EXAMPLES:
        return load_example_dynamic(name)
    return load_example_diagram(name) if name in DIAGRAM_EXAMPLES else example(name)
