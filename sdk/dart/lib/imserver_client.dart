/// The client of imserver, for Flutter and Dart.
library;

export 'src/api.g.dart' hide creatingOperations, repeatableOperations;
export 'src/client.dart';
export 'src/conv.dart';
export 'src/error.dart' show ImError;
export 'src/link.dart' show LinkState;
export 'src/outbox.dart' show Failed, Outcome, Sent;
export 'src/storage.dart' show FileStorage, Storage;
export 'src/streaming.dart';
export 'src/update.dart';
