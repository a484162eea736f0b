import asyncio
from collections.abc import AsyncIterable
from typing import Unpack

from .operations import AsyncUserOperations
from .types import Message, MessageSendArguments

# A model yields faster than a user may write, so a part holds all that came in this many seconds.
PART_INTERVAL = 0.05


class StreamingUser(AsyncUserOperations):
    async def stream(self, chunks: AsyncIterable[str], **draft: Unpack[MessageSendArguments]) -> Message:
        """Sends a message whose text grows as `chunks` yields, and returns the whole.

        If `chunks` raises, the message ends as `interrupted`, and so does this call, with that error.
        With the `client_id` of an earlier call, a finished message is returned as it is, and `chunks` is not read.
        The text of an unfinished one is replaced, once `chunks` has ended.
        """
        draft["streaming"] = True
        message = await self.message_send(**draft)
        if message.get("parts") or message.get("interrupted"):
            return await self._replace(message, draft.get("text", ""), chunks)
        if not message.get("streaming"):
            return message
        waiting: list[str] = []
        gathering = asyncio.create_task(_gather(chunks, waiting))
        try:
            await self._append_parts(message, waiting, gathering)
        finally:
            gathering.cancel()
        gathering.result()
        return await self.message_get(conv=message["conv"], seq=message["seq"])

    async def _replace(self, message: Message, start: str, chunks: AsyncIterable[str]) -> Message:
        conv, seq = message["conv"], message["seq"]
        if message.get("streaming"):
            await self.message_append(conv=conv, seq=seq, part=message["parts"] + 1, done=True, interrupted=True)
        return await self.message_edit(conv=conv, seq=seq, text=start + "".join([chunk async for chunk in chunks]))

    async def _append_parts(self, message: Message, waiting: list[str], gathering: asyncio.Task[None]) -> None:
        part, done = 0, False
        while not done:
            await asyncio.wait([gathering], timeout=PART_INTERVAL)
            text, done = "".join(waiting), gathering.done()
            waiting.clear()
            if text or done:
                part += 1
                failed = done and (gathering.cancelled() or gathering.exception() is not None)
                await self.message_append(
                    conv=message["conv"], seq=message["seq"], part=part, text=text, done=done, interrupted=failed
                )


async def _gather(chunks: AsyncIterable[str], waiting: list[str]) -> None:
    async for chunk in chunks:
        waiting.append(chunk)
        await asyncio.sleep(0)  # a source that never waits must not stop the loop
