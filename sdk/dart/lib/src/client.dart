import 'dart:async';

import 'api.g.dart';
import 'conv.dart';
import 'error.dart';
import 'frame.dart';
import 'inbox.dart';
import 'link.dart';
import 'outbox.dart';
import 'storage.dart';
import 'timelines.dart';
import 'tokens.dart';
import 'update.dart';
import 'upload.dart';

const _closed = ImError.unavailable('the client is closed');

/// One user's connection to imserver.
final class Client with Operations {
  Client._(this._server, this.user, this._tokens, this._timeout, Duration heartbeat, Storage? storage)
    : _savedCursors = Saved(storage, 'imserver $_server $user cursors'),
      _savedDrafts = Saved(storage, 'imserver $_server $user outbox') {
    _link = Link('${_server.replaceFirst('http', 'ws')}/v1/ws', user, _tokens, _timeout, heartbeat, _report, _erased);
    _link.states.where((state) => state == LinkState.connected).forEach((_) => _sendWatched());
  }

  /// Makes a client from what [storage] holds. It needs no network.
  ///
  /// [token] fetches a JWT for [user]: at the start, before the last one expires, and when that is refused.
  /// [cursor] is where to start if none is stored: `now`, or the empty string for the oldest event kept.
  static Future<Client> open({
    required String url,
    required String user,
    required FutureOr<String> Function() token,
    Storage? storage,
    String cursor = 'now',
    Duration timeout = const Duration(seconds: 30),
    Duration heartbeat = const Duration(seconds: 10),
  }) async {
    if (!url.startsWith(RegExp('https?://'))) throw ArgumentError.value(url, 'url', 'must start with http:// or https://');
    final client = Client._(url.replaceFirst(RegExp(r'/$'), ''), user, Tokens(token, timeout), timeout, heartbeat, storage);
    await client._restore(cursor);
    return client;
  }

  final String user;
  final String _server;
  final Tokens _tokens;
  final Duration _timeout;
  final Saved _savedCursors;
  final Saved _savedDrafts;
  final _inbox = Inbox();
  final _errors = StreamController<Object>.broadcast();
  late final Link _link;
  late final Timelines _timelines;
  late final Outbox _outbox;
  List<String>? _watched;

  /// Events and hints, for one listener. A cursor is stored once the listener has handled what is before it.
  Stream<Update> get updates => _inbox.updates;

  LinkState get state => _link.state;

  Stream<LinkState> get states => _link.states;

  /// Why a connection was lost or refused, and failures of the storage. None of them needs an answer.
  Stream<Object> get errors => _errors.stream;

  /// The drafts that the server has not yet acknowledged, oldest first.
  List<Json> get outbox => _outbox.drafts;

  /// Tells of each draft that leaves the outbox. Those from an earlier run report only here.
  Stream<Outcome> get outcomes => _outbox.outcomes;

  /// Stays connected until [disconnect]. It completes once connected, and fails if the client stops before that.
  ///
  /// Calling it again cuts short the wait before the next attempt, as when the network comes back.
  Future<void> connect() async {
    if (_errors.isClosed) throw _closed;
    _link.start(_timelines);
    await _link.socket();
  }

  /// Hangs up, as when the app goes to the background. The cursors and the outbox wait for [connect].
  void disconnect() => _link.stop(const ImError.unavailable('the client is disconnected'));

  /// Ends the client and its streams for good, and waits for the storage.
  ///
  /// With [forget], as when the user signs out, the unsent messages are deleted. Erasure has the same effect.
  Future<void> close({bool forget = false}) async {
    if (!_errors.isClosed) {
      _errors.close().ignore();
      _link
        ..stop(_closed)
        ..dispose();
      _outbox.close(_closed);
      _inbox.close();
    }
    if (forget) await _outbox.forget();
    await Future.wait([_savedCursors.settled, _savedDrafts.settled]);
  }

  /// Runs an operation by name. `message.send` goes through the outbox, connected or not.
  @override
  Future<Json> call(String op, [Json fields = const {}]) async {
    if (_errors.isClosed) throw _closed;
    final data = {...fields};
    if (creatingOperations.contains(op)) data['client_id'] ??= newClientId();
    if (op == 'message.send') return _send(data);
    final timeout = _timeout + Duration(seconds: data['wait'] as int? ?? 0);
    return _link.request(op, data, repeatable: repeatableOperations.contains(op), timeout: timeout);
  }

  /// Replaces the users whose presence arrives as a [Hint]: now, on a change, and after each reconnection.
  void watchPresence(Iterable<String> users) {
    _watched = [...users];
    if (state == LinkState.connected) _sendWatched();
  }

  /// Stores a file, for the attachments of a message or a post.
  ///
  /// It goes with the last thing that carries it, unless [keep] is set. With [attached], it also goes after
  /// a day if nothing has carried it. A picture or a video loses its position, unless [original] is set.
  Future<AttachmentInput> upload(
    List<int> content, {
    required String name,
    required String type,
    bool attached = false,
    bool keep = false,
    bool original = false,
  }) async {
    final query = {'name': name, if (attached) 'attached': 'true', if (keep) 'keep': 'true', if (original) 'original': 'true'};
    final url = Uri.parse('$_server/v1/files').replace(queryParameters: query);
    final stored = await requestFile('POST', url, _tokens, _timeout, content: content, type: type);
    // The server does not know of a prefix, and of relative links it takes only its own.
    final link = stored['url'] as String;
    final lacksPrefix = link.startsWith('/v1/') && url.path != '/v1/files';
    return AttachmentInput({...stored, if (lacksPrefix) 'url': '$_server$link'});
  }

  /// Deletes a file that this user uploaded, by its attachment's `url`.
  Future<void> deleteFile(String url) => requestFile('DELETE', Uri.parse('$_server/v1/files/${url.split('/').last}'), _tokens, _timeout);

  Future<void> _restore(String cursor) async {
    final cursors = await _savedCursors.read() as Json? ?? {};
    final drafts = await _savedDrafts.read() as List? ?? [];
    _timelines = Timelines(_link, _inbox, _savedCursors, Map.from(cursors), cursor, _report);
    _outbox = Outbox(_link, _savedDrafts, drafts.cast(), _report);
  }

  Future<Json> _send(Json draft) {
    final to = draft.remove('to') as String?;
    if ((to == null) == (draft['conv'] == null)) throw const ImError('invalid', 'give either to or conv');
    return _outbox.add({...draft, if (to != null) 'conv': directConv(user, to)});
  }

  void _sendWatched() {
    if (_watched == null) return;
    // Not repeated, or it could overtake a later set. The next connection sends it again.
    _link
        .request('presence.watch', {'users': _watched}, repeatable: false, timeout: _timeout)
        .then((page) => (page['items'] as List).cast<Json>().forEach((item) => _timelines.push('presence', item)))
        .catchError(_report);
  }

  void _erased() => close(forget: true).ignore();

  void _report(Object error) {
    if (!_errors.isClosed) _errors.add(error);
  }
}
