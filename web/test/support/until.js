import { setTimeout } from 'node:timers/promises';

/** Waits until `condition` gives something truthy, and returns that. */
export async function until(condition, what = condition.toString()) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await setTimeout(20)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`timed out waiting until ${what}`);
}
