// Web Push for this browser. Its one subscription belongs to whoever switched it on last.
import { watch } from '../../sdk/src/ui/dom.js';

/** @import {Session} from './session.js' */

const DEVICE_KEY = 'imserver-demo device';

/** @param {Session} s */
export function pushIsOn(s) {
  return watch(s.store.list('device.list')).items.some(({ device }) => device === localStorage.getItem(DEVICE_KEY));
}

/**
 * @param {Session} s
 * @param {boolean} on
 */
export function setPush(s, on) {
  const device = localStorage.getItem(DEVICE_KEY) ?? `browser ${crypto.getRandomValues(new Uint32Array(2)).join('-')}`;
  localStorage.setItem(DEVICE_KEY, device);
  if (!on) return s.act('device.remove', { device });
  return s.attempt(async (signal) => {
    if (!('PushManager' in window)) throw new Error('This browser has no Web Push here. It needs HTTPS or localhost, and on an iPhone the home screen.');
    if ((await Notification.requestPermission()) !== 'granted') throw new Error('Notifications are blocked. Allow them in the browser’s settings for this site.');
    const { public_key } = await s.store.call('push.key', {}, { signal });
    const subscription = /** @type {any} */ ((await subscribe(public_key)).toJSON());
    return s.store.call('device.put', { device, provider: 'webpush', subscription }, { signal });
  });
}

/** @param {string} applicationServerKey */
async function subscribe(applicationServerKey) {
  const url = new URL('../worker.js', import.meta.url).href;
  // The page's policy takes no plain string as a script's address.
  const policy = /** @type {any} */ (window).trustedTypes?.createPolicy('worker', { createScriptURL: () => url });
  const registration = await navigator.serviceWorker.register(policy?.createScriptURL('') ?? url);
  while (!registration.active) {
    await new Promise((resolve) => (registration.installing ?? registration.waiting)?.addEventListener('statechange', resolve, { once: true }));
  }
  // An earlier one may have the key of a server whose data has since been replaced.
  await (await registration.pushManager.getSubscription())?.unsubscribe();
  return registration.pushManager.subscribe({ userVisibleOnly: true, applicationServerKey }).catch(() => {
    throw new Error('The browser could not reach its push service. Check that you are online and not in a private window.');
  });
}
