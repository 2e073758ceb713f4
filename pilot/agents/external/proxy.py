"""All that a program can reach: the registered model, within its limits, and pilot's tools."""

from pilot.agents.external.link import HttpRequest, HttpResponse
from pilot.agents.external.mcp import ToolServer
from pilot.agents.external.program import MCP_PATH, LaunchSpec, Program
from pilot.agents.external.traffic import TrafficRecorder
from pilot.agents.external.vetting import Refusal, forwarded, vet
from pilot.agents.session import BudgetSpent, Session
from pilot.display import clip
from pilot.errors import GatewayFault
from pilot.gateway import Dialect, Exchange, RequestDeltas
from pilot.gateway.dialects.parts import ShownText, tools_in
from pilot.gateway.reply import CONTEXT_OVERFLOW
from pilot.gateway.values import Json, dumps, is_stream
from pilot.ledger.events import RequestRefused
from pilot.ledger.recorder import Payload
from pilot.ledger.stop import Stop

MAX_REFUSALS = 1000


class Proxy:
    def __init__(
        self, session: Session, traffic: TrafficRecorder, program: Program, spec: LaunchSpec
    ) -> None:
        self.traffic = traffic
        self.tools = ToolServer(traffic.toolbox.specs, traffic.call)
        self.calls = 0
        self.refusal: str | None = None
        """Why a request was refused, unless a model call has followed."""
        self._refusals = 0
        self.stop: Stop | None = None
        """Why pilot ended the program, if it did."""
        self.last_error: str | None = None
        """Of the latest reply: the output or the context limit."""
        self._session = session
        self._program = program
        self._spec = spec
        self._gateway = session.services.gateway.speaking(spec.dialect)
        self._deltas = RequestDeltas()

    def serve(self, request: HttpRequest) -> HttpResponse | None:
        if request.path.partition("?")[0].rstrip("/") == MCP_PATH:
            return self.tools.serve(request)
        spec, design = self._spec, self._session.design
        try:
            body = vet(request, spec.dialect, spec.model, design.params)
        except Refusal as refusal:
            return self._refuse(refusal)
        wire = self._gateway.dialect
        shown = [part for part in wire.parts(body) if isinstance(part, ShownText)]
        self.traffic.request(shown)
        if not self.calls and spec.agent.preset:
            tools = (tool.name for tool in tools_in(body, wire.history))
            self.traffic.require_opening(shown, tools, spec.instructions, self._program.speaks_mcp)
        if self.calls == design.rounds:
            self.stop = Stop.ROUNDS
            return None
        try:
            return self._forward(body, shown, request)
        except BudgetSpent:
            self.stop = Stop.BUDGET
            return None

    def _forward(self, body: Json, shown: list[ShownText], request: HttpRequest) -> HttpResponse:
        session, wire = self._session, self._gateway.dialect
        exchange = self._gateway.send(
            session.recorder,
            self._completed(body),
            role=session.role,
            session=session.name,
            headers=forwarded(request.headers),
            deltas=self._deltas,
            prompt_version=session.prompt_version,
        )
        self.calls += 1
        self.refusal = None
        # The retry rule has had its turn. The program's own would be outside the registration.
        if exchange.fault:
            raise exchange.fault
        self.last_error = exchange.reply.error
        if self.last_error != CONTEXT_OVERFLOW:  # That is passed on: the program may compact.
            _require_usable(body, exchange, wire)
            calls = [call for item in exchange.reading.items for call in wire.calls(item)]
            self.traffic.reply(shown, calls, exchange)
        kind = "text/event-stream" if is_stream(exchange.body) else "application/json"
        return HttpResponse(exchange.status or 502, exchange.body, {"content-type": kind})

    def _completed(self, body: Json) -> Json:
        params = self._session.design.params
        body = body | {key: value for key, value in params.items() if not key.startswith("stream")}
        return self._gateway.dialect.with_usage(body)

    def _refuse(self, refusal: Refusal) -> HttpResponse | None:
        message = clip(str(refusal), 500).encode(errors="replace").decode()
        self.refusal = message
        self._refusals += 1
        event = RequestRefused(self._session.name, refusal.why)
        self._session.recorder.append(event, {"detail": Payload("transcript", message)})
        if self._refusals == MAX_REFUSALS:
            self.stop = Stop.AGENT_ERROR
            return None
        error = {"type": "invalid_request_error", "message": f"pilot refused this: {message}"}
        return HttpResponse(refusal.status, dumps({"type": "error", "error": error}))


def _require_usable(body: Json, exchange: Exchange, dialect: Dialect) -> None:
    """Replies that pilot can read, but that a program would drop, and the arm be blamed for."""
    if bool(body.get("stream")) != is_stream(exchange.body):
        raise GatewayFault("the gateway's reply does not follow the request's 'stream' field")
    if body.get("stream") and (flaw := dialect.stream_flaw(exchange.body, exchange.reading.items)):
        raise GatewayFault(f"the gateway's stream {flaw}")
