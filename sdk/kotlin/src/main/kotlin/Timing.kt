package imserver

import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.Job
import kotlinx.coroutines.withTimeoutOrNull
import kotlin.random.Random
import kotlin.time.Duration
import kotlin.time.Duration.Companion.milliseconds

/** The jitter spreads out the clients that lost the same server at the same moment. */
internal fun retryDelay(error: ImException, failures: Int): Duration {
    val ceiling = minOf(250 shl minOf(failures, 10), 15_000).milliseconds
    return error.retryAfter ?: (ceiling * Random.nextDouble(0.25, 1.0))
}

/** Waits for [delay], or until [sooner] completes. */
internal suspend fun pause(delay: Duration, sooner: Job) {
    withTimeoutOrNull(delay) { sooner.join() }
}

/** Wakes whoever is waiting for [next]. */
internal class Signal {
    var next = CompletableDeferred<Unit>()
        private set

    fun fire() {
        next.complete(Unit)
        next = CompletableDeferred()
    }
}
