"""Storing requests as a local proxy does, without a server."""

from ctxfold._formats.request import open_request
from ctxfold._proxy.options import LOCAL_SCOPE
from ctxfold._service import Ask, Outline, RequestOrigin


def store_request(service, body, outcome="edited", scope=LOCAL_SCOPE, format=None, **origin):
    """Returns its view. The figures are stored by the service's `save_tally`."""
    request = open_request(body, format)
    place = service.place(
        service.read(request, scope),
        scope,
        RequestOrigin(**{"agent": "pi", "folder": "/srv/queue", "run": "one", **origin}),
    )
    prepared = service.prepare(request, place.owner, Ask(folder=place.origin.folder))
    service.record(place, prepared, outcome, True)
    service.add_to_tally(Outline.of(prepared), None, outcome == "shadow")
    return prepared.view
