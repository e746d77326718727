"""An in-process client for the workbench's API."""

import json

import sepset as ss
from sepset.workbench import api
from sepset.workbench.recovery import RecoveryStore
from sepset.workbench.session import Session
from sepset.workbench.storage import ModelFile


def make_untitled_example(name):
    """Return the example without node titles, so that the page labels each node with its name."""
    network = ss.example(name)
    return network.replace(nodes=[node.replace(title="") for node in network.nodes])


class ApiError(Exception):
    def __init__(self, status, error):
        super().__init__(f"{status} {error['type']}: {error['message']}")
        self.error = error


class Client:
    """A client of a new session. Arguments and responses pass through JSON, but not through HTTP."""

    def __init__(self, network="student", **options):
        self.session = Session(ss.example(network) if isinstance(network, str) else network, **options)

    def __call__(self, method, /, content=None, **arguments):
        status, text = api.handle_request(self.session, method, json.loads(json.dumps(arguments)), content)
        if status != 200:
            raise ApiError(status, json.loads(text)["error"])
        return json.loads(text)

    def send_change(self, method, /, **arguments):
        """Call `method` with the latest revision."""
        return self(method, revision=self("status")["revision"], **arguments)

    def apply_edit(self, op, **arguments):
        return self.send_change("edit", edits=[{"op": op, **arguments}])

    @property
    def network(self):
        return self.session.network


def start_client(path, load=ss.load):
    """Return a client of a session with recovery on the file `path`, as `sepset serve` starts it."""
    return Client(load(path), file=ModelFile(str(path)), recovery=RecoveryStore(str(path)))
