package imserver

import kotlinx.serialization.Serializable
import kotlinx.serialization.json.JsonElement
import kotlinx.serialization.json.JsonNull

/** What a client has to tell. */
sealed interface Update

/** An entry of the user's own timeline. These come in order, with no gap and no repeat. Skip a [type] that you do not know. */
@Serializable
data class Event(val seq: Long, override val type: String, override val data: JsonElement = JsonNull) : Update, EventData

/** An entry of a channel's timeline, which is numbered apart from the user's own. */
data class ChannelEvent(val conv: String, val event: Event) : Update

/** A push that is not stored and may be missed, such as `typing` or `part`. */
data class Hint(override val type: String, override val data: JsonElement) : Update, HintData

/** Events were dropped by retention or replaced by a restore: discard what is cached, of one [channel] or of all, and list again. */
data class Reset(val channel: String? = null) : Update
