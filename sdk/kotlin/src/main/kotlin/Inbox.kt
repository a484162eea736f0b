package imserver

import kotlinx.coroutines.CancellationException
import kotlinx.coroutines.CoroutineDispatcher
import kotlinx.coroutines.NonCancellable
import kotlinx.coroutines.TimeoutCancellationException
import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.isActive
import kotlinx.coroutines.sync.Mutex
import kotlinx.coroutines.sync.withLock
import kotlinx.coroutines.withContext

private const val ROOM = 1000

/**
 * What waits for the application. Nothing waits for room in it but reads that catch up.
 *
 * An update stays first until a collector has handled it, so one that fails or is cancelled leaves it for the next.
 */
internal class Inbox(private val serial: CoroutineDispatcher) {
    private class Entry(val update: Update, val afterwards: MutableList<() -> Unit> = ArrayList())

    private val entries = ArrayDeque<Entry>()
    private val changed = Signal()
    private val collector = Mutex()
    private var isClosed = false

    val hasRoom get() = entries.size < ROOM

    val updates: Flow<Update> = flow {
        collector.withLock {
            while (true) {
                val update = first() ?: break
                try {
                    emit(update)
                } catch (stop: CancellationException) {
                    // Operators such as first and take end a flow in this way, once they have what they want.
                    if (currentCoroutineContext().isActive && stop !is TimeoutCancellationException) removeFirst()
                    throw stop
                }
                removeFirst()
            }
        }
    }

    suspend fun awaitRoom() {
        while (!hasRoom) changed.next.join()
    }

    fun put(update: Update) {
        entries.addLast(Entry(update))
        changed.fire()
    }

    /** Runs [step] once all that was put before it has been handled. */
    fun whenHandled(step: () -> Unit) {
        if (entries.isEmpty()) step() else entries.last().afterwards.add(step)
    }

    /** What is waiting has not moved a stored cursor, so a new client hears it. */
    fun close() {
        isClosed = true
        entries.clear()
        changed.fire()
    }

    private suspend fun first(): Update? = withContext(serial) {
        while (entries.isEmpty() && !isClosed) changed.next.join()
        entries.firstOrNull()?.update
    }

    private suspend fun removeFirst() = withContext(NonCancellable + serial) {
        entries.removeFirstOrNull()?.afterwards?.forEach { it() }
        changed.fire()
    }
}
