import 'dart:async';
import 'dart:convert';

import 'api.g.dart';
import 'error.dart';
import 'frame.dart';
import 'link.dart';
import 'storage.dart';

const _maxDrafts = 1000;

/// How a draft left the outbox.
sealed class Outcome {
  const Outcome(this.draft);

  /// The fields of `message.send`, with `conv` and `client_id`.
  final Json draft;
}

final class Sent extends Outcome {
  const Sent(super.draft, this.message);

  final Message message;
}

final class Failed extends Outcome {
  const Failed(super.draft, this.error);

  final ImError error;
}

final class _Entry {
  _Entry(this.draft, {required this.isStored});

  final Json draft;
  bool isStored;
  final result = Completer<Json>()..future.ignore(); // nobody waits for a draft from an earlier run
}

/// Messages that the server has not yet acknowledged.
///
/// A draft is stored before it is first sent and keeps its `client_id`, so a resend makes nothing new.
/// Each conversation has one in flight: with more, one that is told to try again would be overtaken.
final class Outbox {
  Outbox(this._link, this._saved, Iterable<Json> stored, this._onError)
    : _entries = [for (final draft in stored) _Entry(draft, isStored: true)] {
    _flush();
  }

  final Link _link;
  final Saved _saved;
  final void Function(Object) _onError;
  final List<_Entry> _entries;
  final _draining = <Object?>{};
  final _outcomes = StreamController<Outcome>.broadcast();

  Stream<Outcome> get outcomes => _outcomes.stream;

  List<Json> get drafts => [for (final entry in _entries) Map.unmodifiable(entry.draft)];

  Future<Json> add(Json draft) async {
    if (_entries.length >= _maxDrafts) throw const ImError('invalid', 'the outbox already holds $_maxDrafts messages');
    // A copy, so that the caller cannot change what a resend says.
    final request = jsonDecode(utf8.decode(encodeRequest(0, 'message.send', draft))) as Json;
    final entry = _Entry(request['data'] as Json, isStored: false);
    _entries.add(entry);
    try {
      await _saved.write(() => drafts);
      entry.isStored = true;
    } catch (_) {
      _entries.remove(entry);
      rethrow;
    } finally {
      _flush();
    }
    return entry.result.future;
  }

  /// Fails those who wait. The drafts stay in the storage.
  void close(ImError cause) {
    _outcomes.close().ignore();
    for (final entry in _entries) {
      entry.result.completeError(cause);
    }
  }

  /// Deletes the drafts of an outbox that is closed, from the storage too.
  Future<void> forget() {
    _entries.clear();
    return _saved.write(() => drafts);
  }

  void _flush() {
    for (final conv in {for (final entry in _entries) entry.draft['conv']}) {
      if (_draining.add(conv)) unawaited(_drain(conv));
    }
  }

  Future<void> _drain(Object? conv) async {
    while (!_outcomes.isClosed) {
      final entry = _entries.where((entry) => entry.draft['conv'] == conv).firstOrNull;
      if (entry == null || !entry.isStored) break;
      try {
        _settle(entry, Sent(entry.draft, Message(await _link.request('message.send', entry.draft))));
      } on ImError catch (error) {
        _settle(entry, Failed(entry.draft, error));
      }
    }
    _draining.remove(conv);
  }

  void _settle(_Entry entry, Outcome outcome) {
    if (_outcomes.isClosed) return;
    _entries.remove(entry);
    _saved.write(() => drafts).catchError(_onError);
    _outcomes.add(outcome);
    switch (outcome) {
      case Sent(:final message):
        entry.result.complete(message.json);
      case Failed(:final error):
        entry.result.completeError(error);
    }
  }
}
