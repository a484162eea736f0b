package imserver

import okio.ByteString.Companion.encodeUtf8

/** The ID of the direct conversation between two users. */
fun directConv(a: String, b: String): String {
    // Strings compare by UTF-16 unit, which differs from the server's order for emoji.
    val users = listOf(a, b).sortedBy { it.encodeUtf8() }
    return users.joinToString(":", prefix = "conv:") { it.replace("%", "%25").replace(":", "%3A") }
}
