import 'api.g.dart';

/// A refusal by the server, or a failure to reach it (`unavailable`).
final class ImError implements Exception {
  const ImError(this.code, this.message, {this.field, this.retryAfter, this.erased = false});

  const ImError.unavailable(String message) : this('unavailable', message);

  factory ImError.fromJson(Json error) {
    final waitMs = error['retry_after_ms'] as int?;
    final retryAfter = waitMs == null ? null : Duration(milliseconds: waitMs);
    final field = error['field'] as String?;
    return ImError(error['code'] as String, error['message'] as String, field: field, retryAfter: retryAfter, erased: error['erased'] == true);
  }

  /// One of the API's error codes, such as `forbidden`.
  final String code;
  final String message;

  /// The request's field that is at fault, such as `audience.tags`.
  final String? field;

  /// Set with `rate_limited`.
  final Duration? retryAfter;

  /// The user whom the request names, or whose token it has, has been erased.
  final bool erased;

  @override
  String toString() => '$code: $message';
}

extension Meaning on ImError {
  bool get refusesToken => code == 'unauthorized' || code == 'token_expired';

  /// An invalid cursor is one from a server whose data has since been replaced.
  bool get refusesCursor => code == 'cursor_expired' || code == 'invalid';
}
