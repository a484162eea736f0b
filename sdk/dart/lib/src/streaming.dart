import 'api.g.dart';
import 'client.dart';

/// A model yields faster than a user may write, so two parts are at least this far apart.
const _partInterval = Duration(milliseconds: 50);

/// Streamed messages.
extension Streaming on Client {
  /// Sends a message whose text grows as [chunks] yields, and returns the whole. If [chunks] fails, the message
  /// ends as `interrupted`, and this call fails with that error.
  ///
  /// With the [clientId] of an earlier call, a finished message is returned as it is, and [chunks] is not read.
  /// The text of an unfinished one is replaced, once [chunks] has ended.
  Future<Message> stream(Stream<String> chunks, {String? to, String? conv, String? clientId, int? thread, int? replyTo}) async {
    final message = await messageSend(to: to, conv: conv, clientId: clientId, thread: thread, replyTo: replyTo, streaming: true);
    final parts = message.parts ?? 0;
    if (parts > 0 || message.interrupted) {
      if (message.streaming) {
        await messageAppend(conv: message.conv, seq: message.seq, part: parts + 1, done: true, interrupted: true);
      }
      return messageEdit(conv: message.conv, seq: message.seq, text: await chunks.join());
    }
    if (!message.streaming) return message;
    var (part, text, interrupted) = (1, '', true);
    final sinceLast = Stopwatch()..start();
    try {
      await for (final chunk in chunks) {
        text += chunk;
        if (text.isEmpty || part > 1 && sinceLast.elapsed < _partInterval) continue;
        await messageAppend(conv: message.conv, seq: message.seq, part: part, text: text);
        (part, text) = (part + 1, '');
        sinceLast.reset();
      }
      interrupted = false;
    } finally {
      await messageAppend(conv: message.conv, seq: message.seq, part: part, text: text, done: true, interrupted: interrupted);
    }
    return messageGet(conv: message.conv, seq: message.seq);
  }
}
