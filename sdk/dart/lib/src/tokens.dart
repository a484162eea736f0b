import 'dart:async';
import 'dart:convert';
import 'dart:math';

import 'api.g.dart';
import 'error.dart';

/// Holds the current token.
final class Tokens {
  Tokens(this._source, this._timeout);

  final FutureOr<String> Function() _source;
  final Duration _timeout;
  Future<String>? _current;

  Future<String> get() async {
    final asked = _current ??= Future.sync(_source).timeout(_timeout);
    try {
      return await asked;
    } catch (error) {
      if (_current == asked) discard();
      if (error is ImError && error.erased) rethrow;
      throw ImError.unavailable('the token function failed: $error');
    }
  }

  /// Makes the next [get] ask the application again.
  void discard() => _current = null;
}

/// Most of the way to a token's expiry. Where this clock cannot tell, the server's refusal prompts the renewal.
Duration? refreshDelay(String token) {
  // The server has accepted it, but a server's own Authenticate may accept any text.
  final parts = token.split('.');
  if (parts.length != 3) return null;
  try {
    final claims = jsonDecode(utf8.decode(base64Url.decode(base64Url.normalize(parts[1]))));
    if (claims is! Json || claims['exp'] is! num) return null;
    final leftMs = (claims['exp'] as num) * 1000 - DateTime.now().millisecondsSinceEpoch;
    return leftMs > 0 ? Duration(milliseconds: max(leftMs * 0.7, 500).round()) : null;
  } on FormatException {
    return null;
  }
}
