import 'dart:convert';
import 'dart:io';

import 'api.g.dart';
import 'error.dart';
import 'tokens.dart';

/// Posts or deletes a file as the user, once more with a new token if the old one is refused.
Future<Json> requestFile(String method, Uri url, Tokens tokens, Duration connectTimeout, {List<int> content = const [], String? type}) async {
  final http = HttpClient()..connectionTimeout = connectTimeout;
  try {
    return await _request(http, method, url, await tokens.get(), content, type);
  } on ImError catch (error) {
    if (!error.refusesToken) rethrow;
    tokens.discard();
    return await _request(http, method, url, await tokens.get(), content, type);
  } finally {
    http.close(force: true);
  }
}

Future<Json> _request(HttpClient http, String method, Uri url, String token, List<int> content, String? type) async {
  final Object? body;
  final int status;
  try {
    final request = await http.openUrl(method, url);
    if (type != null) request.headers.set('Content-Type', type);
    request
      ..headers.set('Authorization', 'Bearer $token')
      ..contentLength = content.length
      ..add(content);
    final response = await request.close();
    status = response.statusCode;
    final text = await utf8.decodeStream(response);
    body = response.headers.contentType?.subType == 'json' ? jsonDecode(text) : null;
  } on Exception catch (error) {
    throw ImError.unavailable('${url.host} did not answer: $error');
  }
  if (body case {'error': final Json error}) throw ImError.fromJson(error);
  if (body is Json && status == HttpStatus.ok) return body;
  throw ImError.unavailable('${url.host} answered HTTP $status, not as imserver does');
}
