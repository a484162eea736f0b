import asyncio
import itertools
import logging
import time
from collections.abc import Mapping
from typing import Any, Protocol

from websockets import WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from ._error import ImError, refuses_token, retry_delay
from ._socket import Socket
from ._tokens import Tokens, refresh_delay

log = logging.getLogger("imserver")

# For how many seconds new tokens may be refused. A revocation also refuses those made during its own second.
TOKEN_PATIENCE = 3
# A socket that lasted this many seconds resets the backoff.
STEADY = 5


class Listener(Protocol):
    @property
    def cursor(self) -> str:
        """Where the next socket starts."""

    def connected(self, cursor: str, lost_history: bool) -> None: ...

    def push(self, name: str, data: Any) -> None: ...


class Link:
    """Keeps a user connected, one socket after another."""

    def __init__(self, url: str, user: str, tokens: Tokens, timeout: float, heartbeat: float) -> None:
        self._url = url.replace("http", "ws", 1) + "/v1/ws"
        self._user = user
        self._tokens = tokens
        self._timeout = timeout
        self._heartbeat = heartbeat
        self._socket: Socket | None = None  # the last that the server accepted
        self._accepted_at = 0.0
        self._refused_since: float | None = None
        self._cause: ImError | None = ImError("unavailable", "the client is not connected")
        self._changed = asyncio.Event()

    def start(self, listener: Listener) -> asyncio.Task[None]:
        """The task runs until it is cancelled, the first attempt fails, or the user is shut out."""
        self._cause = None
        task = asyncio.create_task(self._stay_connected(listener))
        task.add_done_callback(self._stopped)
        return task

    async def socket(self) -> Socket:
        """Waits for a socket that the server has accepted."""
        while self._cause is None:
            if self._socket and not self._socket.ended.done():
                return self._socket
            self._changed.clear()
            await self._changed.wait()
        raise self._cause

    async def request(self, op: str, data: Mapping[str, Any], *, repeatable: bool = True) -> Any:
        """Waits out reconnections and rate limits, for as long as it takes."""
        for failures in itertools.count():
            socket = await self.socket()
            try:
                return await socket.request(op, data)
            except ImError as error:
                never_ran = error.code == "rate_limited" or refuses_token(error)
                if not (never_ran or (error.code == "unavailable" and repeatable)):
                    raise
                await asyncio.wait([socket.ended], timeout=retry_delay(error, failures))

    def _stopped(self, task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        if isinstance(error, ImError):
            self._cause = error
        else:
            why = f"the client has stopped: {error}" if error else "the client is closed"
            self._cause = ImError("unavailable", why)
            self._cause.__cause__ = error
        self._changed.set()

    async def _stay_connected(self, listener: Listener) -> None:
        failures = 0
        while True:
            began = time.monotonic()
            try:
                await self._serve(listener)
            except ImError as error:
                if self._is_final(error):
                    raise
                if self._accepted_at >= began:
                    failures = 0 if time.monotonic() - self._accepted_at > STEADY else min(failures, 3)
                log.warning("reconnecting %s: %s", self._user, error)
                await asyncio.sleep(retry_delay(error, failures))
                failures += 1

    def _is_final(self, error: ImError) -> bool:
        if self._socket is None or error.code == "forbidden" or error.erased:
            return True
        if not refuses_token(error):
            self._refused_since = None
            return False
        self._tokens.discard()
        self._refused_since = self._refused_since or time.monotonic()
        return not self._tokens.renewable or time.monotonic() - self._refused_since > TOKEN_PATIENCE

    async def _serve(self, listener: Listener) -> None:
        """Runs one socket, and raises what ended it."""
        token = await self._tokens.get()
        ws = await self._dial()
        socket = Socket(ws)
        try:
            await self._greet(socket, token, listener)
            self._socket, self._accepted_at, self._refused_since = socket, time.monotonic(), None
            self._changed.set()
            socket.listen(listener.push)
            await self._keep_token_fresh(socket, token)
            raise socket.ended.result()
        finally:
            await ws.close()

    async def _dial(self) -> ClientConnection:
        try:
            return await connect(
                self._url,
                open_timeout=self._timeout,
                ping_interval=self._heartbeat,
                ping_timeout=self._heartbeat,
                close_timeout=1,
                max_size=None,
            )
        except (OSError, EOFError, WebSocketException) as error:
            raise ImError("unavailable", f"{self._url} did not answer: {error}") from error

    async def _greet(self, socket: Socket, token: str, listener: Listener) -> None:
        lost_history = False
        try:
            reply = await self._connect(socket, token, listener.cursor)
        except ImError as error:
            # An invalid cursor is one from a server whose data has since been replaced.
            lost_history = error.code in ("cursor_expired", "invalid")
            if not lost_history:
                raise
            reply = await self._connect(socket, token, "now")
        if reply["user"] != self._user:
            raise ImError("forbidden", f"the token is for {reply['user']}, not for {self._user}")
        listener.connected(reply["cursor"], lost_history)

    async def _connect(self, socket: Socket, token: str, cursor: str) -> Any:
        try:
            async with asyncio.timeout(self._timeout):
                return await socket.request("connect", {"token": token, "cursor": cursor})
        except TimeoutError:
            raise ImError("unavailable", "connect timed out") from None
        except ImError as error:
            if error.code == "unavailable" and socket.ended.done():
                raise socket.ended.result() from None
            raise

    async def _keep_token_fresh(self, socket: Socket, token: str) -> None:
        """Returns when the socket ends."""
        while True:
            await asyncio.wait([socket.ended], timeout=refresh_delay(token) if self._tokens.renewable else None)
            if socket.ended.done():
                return
            try:
                self._tokens.discard()
                fresh = await self._tokens.get()
                await socket.request("token.refresh", {"token": fresh})
                token = fresh
            except ImError as error:
                log.warning("refreshing the token of %s: %s", self._user, error)
