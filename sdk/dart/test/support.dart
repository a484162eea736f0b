import 'dart:convert';
import 'dart:io';

import 'package:imserver_client/imserver_client.dart';

const _adminKey = 'a-test-key-a-test-key';

void expect(Object? got, Object? want) {
  if (jsonEncode(got) != jsonEncode(want)) throw StateError('got ${jsonEncode(got)}, want ${jsonEncode(want)}');
}

Future<String> codeOf(Future<Object?> call) =>
    call.then((_) => 'no error', onError: (Object error) => (error as ImError).code);

Future<String> run(String program, List<String> arguments, String directory) async {
  final result = await Process.run(program, arguments, workingDirectory: directory, stdoutEncoding: utf8);
  if (result.exitCode != 0) throw StateError('$program $arguments: ${result.stdout}${result.stderr}');
  return result.stdout as String;
}

/// A real imserver process in demo mode, on a port and a directory of its own.
final class Server {
  Server._(this._process, this.directory, this.url);

  static Future<Server> start() async {
    final directory = await Directory.systemTemp.createTemp('imserver-dart-');
    var binary = Platform.environment['IMSERVER_BIN'];
    if (binary == null) {
      binary = '${directory.path}/imserver';
      await run('go', ['build', '-o', binary, './cmd/imserver'], '../..');
    }
    final flags = ['--listen', '127.0.0.1:0', '--admin-key', _adminKey, '--rate-limit', '0'];
    final process = await Process.start(binary, ['serve', '--demo', ...flags], workingDirectory: directory.path);
    process.stderr.drain<void>().ignore();
    final greeting = await process.stdout.transform(utf8.decoder).asBroadcastStream().first;
    return Server._(process, directory, RegExp(r'http://\S+').stringMatch(greeting)!);
  }

  final Process _process;
  final Directory directory;
  final String url;
  final _http = HttpClient();
  final _clients = <Client>[];

  Future<Client> open(String user, {Storage? storage}) async {
    await token(user); // which makes the user
    _clients.add(await Client.open(url: url, user: user, token: () => token(user), storage: storage));
    return _clients.last;
  }

  Future<Client> connect(String user, {Storage? storage}) async {
    final client = await open(user, storage: storage);
    await client.connect();
    return client;
  }

  Future<String> token(String user) async {
    final request = await _http.postUrl(Uri.parse('$url/v1/admin/tokens'));
    request
      ..headers.set('Authorization', 'Bearer $_adminKey')
      ..add(utf8.encode(jsonEncode({'user': user})));
    return (jsonDecode(await utf8.decodeStream(await request.close())) as Json)['token'] as String;
  }

  /// Makes a request with the admin key, and returns the status and the body.
  Future<(int, List<int>)> request(String method, String path) async {
    final request = await _http.openUrl(method, Uri.parse('$url$path'));
    request.headers.set('Authorization', 'Bearer $_adminKey');
    final response = await request.close();
    return (response.statusCode, await response.expand((bytes) => bytes).toList());
  }

  Future<void> stop() async {
    await Future.wait(_clients.map((client) => client.close()));
    _http.close();
    _process.kill(ProcessSignal.sigkill);
    await _process.exitCode;
    await directory.delete(recursive: true);
  }
}
