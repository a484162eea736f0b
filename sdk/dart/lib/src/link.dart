import 'dart:async';
import 'dart:io' show WebSocket;
import 'dart:math';

import 'api.g.dart';
import 'error.dart';
import 'socket.dart';
import 'timing.dart';
import 'tokens.dart';

enum LinkState { disconnected, connecting, connected }

/// How long new tokens may be refused. A revocation also refuses those made during its own second.
const _tokenPatience = Duration(seconds: 3);

/// A socket that lasted this long resets the backoff.
const _steady = Duration(seconds: 5);

abstract interface class LinkListener {
  /// Where the next socket starts.
  String get cursor;

  void connected(String cursor, {required bool lostHistory});

  void push(String name, Json data);
}

/// Keeps a user connected, one socket after another.
final class Link {
  Link(this._url, this._user, this._tokens, this._timeout, this._heartbeat, this._onError, this._onErased);

  final String _url;
  final String _user;
  final Tokens _tokens;
  final Duration _timeout;
  final Duration _heartbeat;
  final void Function(ImError) _onError;
  final void Function() _onErased;
  final _states = StreamController<LinkState>.broadcast();
  final _changed = Signal();
  final _hurry = Signal();
  var _state = LinkState.disconnected;
  var _cause = const ImError.unavailable('the client is not connected');

  /// Stands for one spell between [start] and [stop]. The work of an earlier one finds that it is not current.
  Object? _run;
  Socket? _socket;
  Stopwatch? _refusedFor;

  LinkState get state => _state;

  Stream<LinkState> get states => _states.stream;

  /// Starts to connect, or cuts short the wait before the next attempt.
  void start(LinkListener listener) {
    _hurry.fire();
    if (_run != null) return;
    final run = Object();
    _run = run;
    _refusedFor = null;
    _setState(LinkState.connecting);
    unawaited(_stayConnected(run, listener));
  }

  void stop(ImError cause) {
    _run = null;
    _cause = cause;
    _socket?.close(cause);
    _hurry.fire();
    _setState(LinkState.disconnected);
  }

  void dispose() => _states.close().ignore();

  /// Waits for a socket that the server has accepted. Only a [patient] caller waits while the link is stopped.
  Future<Socket> socket({bool patient = false}) async {
    while (_state != LinkState.connected || _socket!.hasEnded) {
      if (_run == null && !patient) throw _cause;
      await _changed.next;
    }
    return _socket!;
  }

  /// Waits out reconnections and rate limits: for [timeout], or without one for as long as it takes.
  Future<Json> request(String op, Json data, {bool repeatable = true, Duration? timeout}) async {
    final clock = Stopwatch()..start();
    Never timedOut() => throw ImError.unavailable('$op timed out');
    Future<T> inTime<T>(Future<T> work) =>
        timeout == null ? work : work.timeout(timeout - clock.elapsed, onTimeout: timedOut);

    for (var failures = 0; ; failures++) {
      final socket = await inTime(this.socket(patient: timeout == null));
      try {
        return await inTime(socket.request(op, data));
      } on ImError catch (error) {
        final neverRan = error.code == 'rate_limited' || error.refusesToken;
        final wait = retryDelay(error, failures);
        final isLate = timeout != null && clock.elapsed + wait > timeout;
        if (isLate || !(neverRan || (error.code == 'unavailable' && repeatable))) rethrow;
        await pause(wait, [socket.ended]);
      }
    }
  }

  Future<void> _stayConnected(Object run, LinkListener listener) async {
    for (var failures = 0; _run == run; failures++) {
      final age = Stopwatch();
      final error = await _serve(run, listener, age);
      if (_run != run) return;
      if (age.isRunning) failures = age.elapsed > _steady ? 0 : min(failures, 3);
      _onError(error);
      if (error.erased) _onErased();
      if (error.erased || _isFinal(error)) return stop(error);
      _setState(LinkState.connecting);
      await pause(retryDelay(error, failures), [_hurry.next]);
    }
  }

  bool _isFinal(ImError error) {
    if (!error.refusesToken) {
      _refusedFor = null;
      return error.code == 'forbidden';
    }
    _tokens.discard();
    _refusedFor ??= Stopwatch()..start();
    return _refusedFor!.elapsed > _tokenPatience;
  }

  /// Runs one socket, and returns what ended it. It starts [age] once the server has accepted it.
  Future<ImError> _serve(Object run, LinkListener listener, Stopwatch age) async {
    Socket? socket;
    try {
      final token = await _tokens.get();
      if (_run != run) return _cause;
      socket = await _dial();
      if (_run != run) return _cause;
      _socket = socket;
      await _greet(socket, token, listener);
      if (_run != run) return _cause;
      age.start();
      _refusedFor = null;
      _setState(LinkState.connected);
      socket.listen(listener.push);
      unawaited(_keepTokenFresh(socket, token));
      return await socket.ended;
    } on ImError catch (error) {
      // A request that the socket's end cut short does not say why it ended.
      return error.code == 'unavailable' && socket != null && socket.hasEnded ? await socket.ended : error;
    } finally {
      socket?.close(const ImError.unavailable('the connection was given up'));
    }
  }

  Future<Socket> _dial() async {
    final dialling = WebSocket.connect(_url);
    try {
      return Socket((await dialling.timeout(_timeout))..pingInterval = _heartbeat);
    } on Exception catch (error) {
      dialling.then((unwanted) => unwanted.close()).ignore();
      throw ImError.unavailable('$_url did not answer: $error');
    }
  }

  Future<void> _greet(Socket socket, String token, LinkListener listener) async {
    Future<Json> connect(String cursor) => socket
        .request('connect', {'token': token, 'cursor': cursor})
        .timeout(_timeout, onTimeout: () => throw const ImError.unavailable('connect timed out'));

    var lostHistory = false;
    Json reply;
    try {
      reply = await connect(listener.cursor);
    } on ImError catch (error) {
      lostHistory = error.refusesCursor;
      if (!lostHistory) rethrow;
      reply = await connect('now');
    }
    if (socket.hasEnded) throw await socket.ended;
    if (reply['user'] != _user) throw ImError('forbidden', 'the token is for ${reply['user']}, not for $_user');
    listener.connected(reply['cursor'] as String, lostHistory: lostHistory);
  }

  Future<void> _keepTokenFresh(Socket socket, String token) async {
    while (true) {
      await pause(refreshDelay(token), [socket.ended]);
      if (socket.hasEnded) return;
      try {
        _tokens.discard();
        final fresh = await _tokens.get();
        await socket.request('token.refresh', {'token': fresh});
        token = fresh;
      } on ImError catch (error) {
        if (!socket.hasEnded) _onError(error);
      }
    }
  }

  void _setState(LinkState state) {
    _changed.fire();
    if (state == _state) return;
    _state = state;
    _states.add(state);
  }
}
