import asyncio
from collections.abc import Mapping, MutableMapping
from typing import Any, Self, cast
from weakref import WeakValueDictionary

import httpx

from ._async_admin import AsyncCaller
from ._conv import direct_conv
from ._error import ImError, refuses_token
from ._fields import prepare
from ._http import Target, server_url
from ._inbox import Event, Inbox
from ._link import Link
from ._routes import ROUTES
from ._streaming import StreamingUser
from ._timelines import Timelines
from ._tokens import Tokens, TokenSource
from .types import AttachmentInput


class Client(StreamingUser):
    """One user's connection. Open it with `async with`, and iterate over it for events."""

    def __init__(
        self,
        url: str,
        user: str,
        token: TokenSource,
        *,
        storage: MutableMapping[str, str] | None = None,
        cursor: str = "now",
        channels: bool = True,
        timeout: float = 30,
        heartbeat: float = 10,
    ) -> None:
        storage = {} if storage is None else storage
        self.user = user
        self._url = server_url(url)
        self._timeout = timeout
        self._tokens = Tokens(token, timeout)
        self._link = Link(self._url, user, self._tokens, timeout, heartbeat)
        self._inbox = Inbox(storage)
        key = f"imserver {self._url} {user} cursor"
        self._timelines = Timelines(self._link, self._inbox, storage, key, cursor, channels)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._running: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        """Makes one attempt. If that succeeds, the client stays connected until `close`."""
        if self._running:
            raise RuntimeError("a Client connects once")
        self._running = self._link.start(self._timelines)
        self._running.add_done_callback(self._stopped)
        try:
            await self._link.socket()
            await self._timelines.channels_found()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Ends the events. Calls under way fail as `unavailable`, and may or may not have run."""
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])

    async def call(self, op: str, fields: Mapping[str, Any] | None = None) -> Any:
        """Runs an operation by name."""
        data = prepare(op, fields)
        if op == "message.send":
            return await self._send_in_turn(data)
        try:
            async with asyncio.timeout(self._timeout + (data.get("wait") or 0)):
                return await self._link.request(op, data, repeatable=op in ROUTES and ROUTES[op].repeatable)
        except TimeoutError:
            raise ImError("unavailable", f"{op} timed out") from None

    async def upload(
        self,
        content: bytes,
        name: str,
        content_type: str,
        *,
        attached: bool = False,
        keep: bool = False,
        original: bool = False,
    ) -> AttachmentInput:
        """Stores a file, for the `attachments` of a message or a post.

        It goes with the last thing that carries it, unless `keep` is set. With `attached`, it also goes after
        a day if nothing has carried it. A picture or a video loses its position, unless `original` is set.
        """
        options = {"name": name, "attached": attached, "keep": keep, "original": original}
        fields = {option: value for option, value in options.items() if value}
        try:
            stored = await self._upload(content, content_type, fields)
        except ImError as error:
            if not refuses_token(error) or not self._tokens.renewable:
                raise
            self._tokens.discard()
            stored = await self._upload(content, content_type, fields)
        # The server does not know of a prefix, and of relative links it takes only its own.
        if stored["url"].startswith("/v1/") and httpx.URL(self._url).path != "/":
            stored["url"] = self._url + stored["url"]
        return cast("AttachmentInput", stored)

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        await self.close()
        if error_type is None:
            self._inbox.store_cursors()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if self._running is None:
            raise RuntimeError("the client is not connected")
        return await self._inbox.take()

    async def _send_in_turn(self, draft: dict[str, Any]) -> Any:
        """A conversation has one message in flight: with more, one that is told to try again would be overtaken."""
        conv = draft.get("conv") or direct_conv(self.user, str(draft.get("to")))
        turn = self._turns.setdefault(conv, asyncio.Lock())
        async with turn:
            return await self._link.request("message.send", draft)

    async def _upload(self, content: bytes, content_type: str, fields: Mapping[str, Any]) -> Any:
        target = Target.of(self._url, await self._tokens.get(), self._timeout)
        async with httpx.AsyncClient() as http:
            return await AsyncCaller(http, target).upload("file.upload", content, content_type, **fields)

    def _stopped(self, task: asyncio.Task[None]) -> None:
        self._timelines.stop()
        error = None if task.cancelled() else task.exception()
        self._inbox.end(error or StopAsyncIteration())
