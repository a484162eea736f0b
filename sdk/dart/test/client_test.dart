// Run it from sdk/dart: dart test/client_test.dart. What all clients must do is in test/clients.
import 'dart:async';
import 'dart:io';
import 'dart:typed_data';

import 'package:imserver_client/imserver_client.dart';

import 'support.dart';

const tests = {
  'the outbox outlives the app': outboxOutlivesTheApp,
  'the outbox goes with a user who signs out or is erased': outboxGoesWithItsUser,
  'a cursor is stored once its events are handled': cursorWaitsForTheListener,
  'a slow listener misses nothing': slowListenerMissesNothing,
  'a message that cannot be stored is not sent': unstoredMessageIsNotSent,
  'an upload takes its options': uploadTakesOptions,
  'a large upload that is refused says why': largeUploadIsRefusedClearly,
  'calls and results are typed': callsAreTyped,
  'what the server could not read is refused at once': unreadableRequestsAreRefused,
  'presence is watched again after a disconnection': presenceIsWatchedAgain,
  'a stream that was cut short is replaced': cutStreamIsReplaced,
  'the README example runs in another package': readmeExampleRuns,
};

Future<void> main() async {
  final server = await Server.start();
  for (final MapEntry(key: name, value: test) in tests.entries) {
    try {
      await test(server).timeout(const Duration(minutes: 1));
      print('ok    $name');
    } catch (error, stack) {
      print('FAIL  $name\n$error\n$stack');
      exitCode = 1;
    }
  }
  await server.stop();
}

/// The text of a message that a user wrote, in a channel or not.
String? textOf(Update update) => switch (update) {
  Event(messageCreated: Message(from: _?, :final text)) => text,
  ChannelEvent(:final event) => textOf(event),
  _ => null,
};

Future<List<String?>> texts(Client client, int count) =>
    client.updates.map(textOf).where((text) => text != null).take(count).toList();

Future<void> outboxOutlivesTheApp(Server server) async {
  final storage = FileStorage(Directory('${server.directory.path}/outbox'));
  final reader = await server.connect('😀:%');
  final offline = await server.open('ｆ', storage: storage);
  final waiting = [
    codeOf(offline.messageSend(to: reader.user, text: 'one')),
    codeOf(offline.messageSend(to: 'nobody', text: 'astray')),
    codeOf(offline.messageSend(to: reader.user, text: 'two')),
  ];
  await offline.close();
  expect(await Future.wait(waiting), ['unavailable', 'unavailable', 'unavailable']);
  expect((await server.open('another user', storage: storage)).outbox, <Json>[]);

  final restarted = await server.open('ｆ', storage: storage);
  expect([for (final draft in restarted.outbox) draft['text']], ['one', 'astray', 'two']);
  final outcomes = restarted.outcomes.take(3).toList();
  await restarted.connect();
  expect([for (final failed in (await outcomes).whereType<Failed>()) failed.error.code], ['not_found']);
  expect(await texts(reader, 2), ['one', 'two']);
  await restarted.close();
  expect((await server.open('ｆ', storage: storage)).outbox, <Json>[]);
}

Future<void> cursorWaitsForTheListener(Server server) async {
  final storage = FileStorage(Directory('${server.directory.path}/cursor'));
  final writer = await server.connect('writer');
  final first = await server.connect('resumer', storage: storage);
  final channel = await writer.channelCreate(name: 'News', members: ['resumer']);
  await writer.messageSend(to: 'resumer', text: 'start');
  await for (final update in first.updates) {
    switch (textOf(update)) {
      case 'start':
        await writer.messageSend(conv: channel.conv, text: 'handled');
      case 'handled':
        await writer.messageSend(to: 'resumer', text: 'died on');
      case 'died on':
        await writer.messageSend(conv: channel.conv, text: 'not reached');
        await first.close();
    }
  }
  final second = await server.connect('resumer', storage: storage);
  expect((await texts(second, 2))..sort(), ['died on', 'not reached']);
}

Future<void> slowListenerMissesNothing(Server server) async {
  final (writer, reader) = (await server.connect('hasty'), await server.connect('slow'));
  final sent = [for (var i = 0; i < 1100; i++) '$i'];
  await Future.wait([for (final text in sent.take(900)) writer.messageSend(to: 'slow', text: text)]);
  await Future.wait([for (final text in sent.skip(900)) writer.messageSend(to: 'slow', text: text)]);
  expect((await reader.conversationGet(conv: directConv('hasty', 'slow'))).lastSeq, sent.length);
  expect(await texts(reader, sent.length), sent);
}

final class FullDisk implements Storage {
  var isFull = true;

  @override
  Future<String?> read(String key) async => null;

  @override
  Future<void> write(String key, String value) async => isFull ? throw const FileSystemException('full') : null;
}

Future<void> unstoredMessageIsNotSent(Server server) async {
  final disk = FullDisk();
  final client = await server.connect('hoarder', storage: disk);
  final outcome = client.messageSend(to: 'hoarder', text: 'lost').then((_) => false, onError: (Object e) => e is IOException);
  expect(await outcome, true);
  disk.isFull = false;
  expect((await client.messageSend(to: 'hoarder', text: 'kept')).seq, 1);
}

Future<void> callsAreTyped(Server server) async {
  final client = await server.connect('typist');
  final group = await client.groupCreate(name: 'Club', settings: GroupCreateSettings.of(join: 'open'));
  expect([group.kind, group.settings.join, group.muted], ['group', 'open', false]);
  final file = await client.upload([1, 2, 3], name: '图 1.bin', type: 'application/octet-stream');
  final message = await client.messageSend(conv: group.conv, attachments: [file]);
  expect([message.attachments!.single.name, message.attachments!.single.size, message.recalled], ['图 1.bin', 3, false]);
  expect(DateTime.now().difference(message.createdAt).inMinutes, 0);
  expect((await client.reactionAdd(conv: group.conv, seq: message.seq, emoji: '👍')).reactions!['👍']!.count, 1);
  final until = DateTime(2100);
  expect((await client.inviteCreate(conv: group.conv, expiresAt: until)).expiresAt!.isAtSameMomentAs(until), true);
  expect((await client.userUpdate(name: 'Ty')).name, 'Ty');
  expect((await client.userUpdate(clear: {'name'})).name, '');
  expect(await codeOf(client.userGet(user: 'nobody')), 'not_found');
}

Future<void> uploadTakesOptions(Server server) async {
  final client = await server.connect('photographer');
  final photo = await File('../../files/internal/location/testdata/sample.jpg').readAsBytes();
  final kept = await client.upload(photo, name: 'a.jpg', type: 'image/jpeg', keep: true, original: true);
  final attached = await client.upload(photo, name: 'b.jpg', type: 'image/jpeg', attached: true);
  Future<(int, List<int>)> download(AttachmentInput file) => server.request('GET', file.json['url'] as String);
  expect((await download(attached)).$2.join(',') == photo.join(','), false);
  final sent = await client.messageSend(to: 'photographer', attachments: [kept, attached]);
  await client.messageRecall(conv: sent.conv, seq: sent.seq);
  while ((await download(attached)).$1 != 404) {
    await Future<void>.delayed(const Duration(milliseconds: 20));
  }
  expect((await download(kept)).$2, photo);
  await client.deleteFile(kept.json['url'] as String);
  expect((await download(kept)).$1, 404);
  expect(await codeOf(client.upload(photo, name: 'c.jpg', type: 'image/jpeg', attached: true, keep: true)), 'invalid');
}

Future<void> largeUploadIsRefusedClearly(Server server) async {
  final client = await server.connect('hoarder');
  expect(await codeOf(client.upload(Uint8List(51 << 20), name: 'a.bin', type: 'application/octet-stream')), 'too_large');
}

Future<void> outboxGoesWithItsUser(Server server) async {
  for (final user in ['leaving', 'unwanted']) {
    final (token, storage) = (await server.token(user), FileStorage(Directory('${server.directory.path}/$user')));
    Future<Client> open() => Client.open(url: server.url, user: user, token: () => token, storage: storage);
    final first = await open();
    first.messageSend(to: user, text: 'unsent').ignore();
    await first.close();
    final second = await open();
    expect(second.outbox.length, 1);
    if (user == 'unwanted') {
      await server.request('DELETE', '/v1/admin/users/$user');
      expect(await codeOf(second.connect()), 'unauthorized');
    }
    await second.close(forget: user == 'leaving');
    final third = await open();
    expect(third.outbox, <Object>[]);
    await third.close();
  }
}

Future<void> unreadableRequestsAreRefused(Server server) async {
  final client = await server.connect('careless');
  Json nested(int depth) => {'in': depth > 1 ? nested(depth - 1) : 1};
  expect(await codeOf(client.messageSend(to: 'careless', text: '😀'.substring(1))), 'invalid');
  expect(await codeOf(client.messageSend(to: 'careless', custom: {'n': double.nan})), 'invalid');
  expect(await codeOf(client.messageSend(to: 'careless', custom: nested(31))), 'invalid');
  expect(await codeOf(client.messageSend(to: 'careless', text: '长' * 100000)), 'too_large');
  expect(await codeOf(client.messageSend(text: 'to whom?')), 'invalid');
  expect((await client.messageSend(to: 'careless', custom: nested(30))).seq, 1);
}

Future<void> presenceIsWatchedAgain(Server server) async {
  final (watcher, friend) = (await server.connect('watcher'), await server.connect('friend'));
  await watcher.friendAdd(user: 'friend');
  await friend.friendAdd(user: 'watcher');
  final online = StreamIterator(watcher.updates.where((update) => update is Hint && update.presence?.online == true));
  watcher.watchPresence(['friend']);
  expect(await online.moveNext(), true);
  watcher.disconnect();
  expect([watcher.state.name, await codeOf(watcher.conversationList())], ['disconnected', 'unavailable']);
  final sending = watcher.messageSend(to: 'friend', text: 'later');
  await watcher.connect();
  expect([await online.moveNext(), (await sending).text], [true, 'later']);
  await online.cancel();
}

Future<void> readmeExampleRuns(Server server) async {
  final readme = File('README.md').readAsStringSync();
  String block(String language) => RegExp('```$language\n(.*?)```', dotAll: true).firstMatch(readme)![1]!;
  final app = Directory('${server.directory.path}/app')..createSync();
  final dependencies = block('yaml').replaceFirst('/path/to/imserver/sdk/dart', Directory.current.path);
  File('${app.path}/pubspec.yaml').writeAsStringSync('name: app\nenvironment:\n  sdk: ^3.3.0\n$dependencies');
  File('${app.path}/example.dart').writeAsStringSync(block('dart').replaceFirst('http://127.0.0.1:8080', server.url));
  await run(Platform.resolvedExecutable, ['pub', 'get', '--offline'], app.path);
  expect(await run(Platform.resolvedExecutable, ['example.dart'], app.path), 'alice: 在吗？\n');
}

Future<void> cutStreamIsReplaced(Server server) async {
  final bot = await server.connect('crasher');
  final crashed = await bot.messageSend(to: 'crasher', clientId: 'crashed', streaming: true);
  await bot.messageAppend(conv: crashed.conv, seq: crashed.seq, part: 1, text: 'old');
  Stream<String> failing() async* {
    yield 'old';
    throw const ImError('unavailable', 'the model is away');
  }

  expect(await codeOf(bot.stream(failing(), to: 'crasher', clientId: 'failed')), 'unavailable');
  for (final (i, clientId) in ['crashed', 'failed', 'fresh'].indexed) {
    for (final text in ['new text', 'never read']) {
      final whole = await bot.stream(Stream.fromIterable(text.split('')), to: 'crasher', clientId: clientId);
      expect([whole.seq, whole.text, whole.streaming, whole.interrupted], [i + 1, 'new text', false, false]);
    }
  }
}
