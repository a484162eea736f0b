import asyncio
import functools

import httpx
import pytest
from conftest import JWT_SECRET, ROOT

from imserver import Client, ImError, sign_token


def in_a_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), 60))

    return run


def client_of(server, user, **options):
    return Client(server.url, user, sign_token(JWT_SECRET, user), **options)


async def next_of(client, wanted):
    return await anext(event["data"] async for event in client if event["type"] == wanted)


async def texts(client, count):
    """Of the next messages, in channels or not. A new channel's announcement may come at any point among them."""
    heard = []
    async for event in client:
        inner = event["data"] if event["type"] == "channel" else event
        if inner["type"] == "message.created" and "system" not in inner["data"]:
            heard.append(inner["data"]["text"])
        if len(heard) == count:
            return heard


@in_a_loop
async def test_an_answer_is_read_while_it_is_written(server, users):
    async with client_of(server, users[0]) as bot, client_of(server, users[1]) as reader:

        async def chunks():
            yield "Hello"
            assert (await next_of(reader, "part"))["text"] == "Hello"
            for _ in range(500):
                yield "!"

        whole = await bot.stream(chunks(), to=reader.user, client_id="answer")
        assert whole["text"] == "Hello" + "!" * 500
        assert "streaming" not in whole
        assert whole["version"] < 100, "each chunk was a part"
        again = await bot.stream(chunks(), to=reader.user, client_id="answer")
        assert (again["seq"], again["duplicate"]) == (whole["seq"], True)


@in_a_loop
async def test_an_answer_ends_when_its_source_fails(server, users):
    async def chunks():
        yield "so far"
        raise LookupError

    async with client_of(server, users[0]) as bot:
        with pytest.raises(LookupError):
            await bot.stream(chunks(), to=users[1])
        message = await next_of(bot, "message.updated")
        assert (message["text"], message.get("streaming")) == ("so far", None)


@in_a_loop
async def test_an_answer_that_was_cut_short_is_replaced(server, users):
    async def saying(*words):
        for word in words:
            if isinstance(word, Exception):
                raise word
            yield word

    async with client_of(server, users[0]) as bot:
        crashed = await bot.message_send(to=users[1], client_id="crashed", streaming=True)
        await bot.message_append(conv=crashed["conv"], seq=crashed["seq"], part=1, text="old")
        with pytest.raises(LookupError):
            await bot.stream(saying("old", LookupError()), to=users[1], client_id="failed")
        for seq, client_id in enumerate(["crashed", "failed"], 1):
            for words in [("new ", "text"), ("never read",)]:
                whole = await bot.stream(saying(*words), to=users[1], client_id=client_id)
                assert (whole["seq"], whole["text"]) == (seq, "new text")
                assert not whole.keys() & {"streaming", "interrupted"}


@in_a_loop
async def test_a_new_client_goes_on_from_the_stored_cursors(server, admin, users):
    ann, bob = admin.act_as(users[0]), users[1]
    channel = ann.channel_create(name="News", members=[bob])["conv"]
    storage = {}
    async with client_of(server, bob, storage=storage) as client:
        ann.message_send(conv=channel, text="handled")
        assert await texts(client, 1) == ["handled"]
    with pytest.raises(LookupError):
        async with client_of(server, bob, storage=storage) as client:
            ann.message_send(to=bob, text="crashed on")
            assert await texts(client, 1) == ["crashed on"]
            raise LookupError
    ann.message_send(conv=channel, text="while away")
    async with client_of(server, bob, storage=storage) as client:
        assert sorted(await texts(client, 2)) == ["crashed on", "while away"]


@in_a_loop
async def test_a_slow_reader_misses_nothing(server, users, monkeypatch):
    monkeypatch.setattr("imserver._inbox.ROOM", 4)
    async with client_of(server, users[0]) as ann, client_of(server, users[1]) as bob:
        channel = (await ann.channel_create(name="News", members=[bob.user]))["conv"]
        await next_of(bob, "conversation.updated")
        sent = {kind: [f"{kind} {n}" for n in range(30)] for kind in ("direct", "channel")}
        await asyncio.gather(
            *(ann.message_send(to=bob.user, text=text) for text in sent["direct"]),
            *(ann.message_send(conv=channel, text=text) for text in sent["channel"]),
        )
        assert (await bob.conversation_get(conv=channel))["unread"] == 30
        heard = await texts(bob, 60)
        assert {kind: [text for text in heard if text.startswith(kind)] for kind in sent} == sent


@in_a_loop
async def test_what_the_server_could_not_read_is_refused_at_once(server, users):
    def nested(depth):
        return {"in": nested(depth - 1)} if depth else 1

    async with client_of(server, users[0]) as client:
        for draft, code in [
            ({"text": "\ud83d"}, "invalid"),
            ({"custom": {"n": float("nan")}}, "invalid"),
            ({"custom": nested(31)}, "invalid"),
            ({"text": "长" * 100_000}, "too_large"),
        ]:
            with pytest.raises(ImError, match=f"^{code}"):
                await client.message_send(to=users[1], **draft)
        assert (await client.message_send(to=users[1], custom=nested(30)))["seq"] == 1


@in_a_loop
async def test_an_upload_can_be_attached(server, users):
    async with client_of(server, users[0]) as client:
        attachment = await client.upload(b"a,b\n", "报告 1.csv", "text/csv")
        [sent] = (await client.message_send(to=users[1], attachments=[attachment]))["attachments"]
    assert sent["name"] == "报告 1.csv"
    async with httpx.AsyncClient() as http:
        assert (await http.get(server.url + sent["url"])).content == b"a,b\n"


@in_a_loop
async def test_an_upload_takes_its_options(server, users):
    photo = (ROOT / "files/internal/location/testdata/sample.jpg").read_bytes()
    async with client_of(server, users[0]) as client, httpx.AsyncClient(base_url=server.url) as http:
        kept = await client.upload(photo, "a.jpg", "image/jpeg", keep=True, original=True)
        attached = await client.upload(photo, "b.jpg", "image/jpeg", attached=True)
        assert (await http.get(attached["url"])).content != photo
        sent = await client.message_send(to=users[1], attachments=[kept, attached])
        await client.message_recall(conv=sent["conv"], seq=sent["seq"])
        while (await http.get(attached["url"])).status_code != 404:  # noqa: ASYNC110 (no event tells of it)
            await asyncio.sleep(0.02)
        assert (await http.get(kept["url"])).content == photo
        with pytest.raises(ImError, match="invalid"):
            await client.upload(photo, "c.jpg", "image/jpeg", attached=True, keep=True)


@in_a_loop
async def test_an_erased_user_is_told_so(server, admin, users):
    async with client_of(server, users[0]) as client:
        admin.call("admin.user.erase", {"user": users[0]})
        with pytest.raises(ImError) as refusal:
            async for _ in client:
                pass
    assert refusal.value.erased


@in_a_loop
async def test_a_first_attempt_that_fails_says_why(server, backend, users):
    async def never():
        await asyncio.Event().wait()

    for client, cause in [
        (Client(server.url, users[0], "nonsense"), "^unauthorized"),
        (Client(server.url, users[0], sign_token(JWT_SECRET, users[1])), "^forbidden: the token is for"),
        (Client(server.url, users[0], never, timeout=0.01), "^unavailable: the token function failed"),
        (Client(backend.url, users[0], "token"), "^unavailable: .* did not answer"),
    ]:
        with pytest.raises(ImError, match=cause):
            await client.connect()
        with pytest.raises(ImError, match=cause):
            await client.conversation_list()


@in_a_loop
async def test_a_proxy_that_cannot_be_used_is_named(server, users, monkeypatch):
    async def needs_socks(*_args, **_options):
        raise ImportError("python-socks is required to use a SOCKS proxy")

    monkeypatch.setattr("imserver._link.connect", needs_socks)
    with pytest.raises(ImError, match="SOCKS proxy"):
        async with client_of(server, users[0]):
            pass
