import { h } from '../sdk/src/ui/dom.js';
import { HISTORY_MS } from './console.js';

/** @import {Sample} from './console.js' */

const WIDTH = 300;
const HEIGHT = 100;

/**
 * A line chart of the last minute, headed by its highest current value.
 * @param {string} title
 * @param {string} unit
 * @param {Sample[]} samples
 * @param {Record<string, (sample: Sample) => number>} series
 */
export function chart(title, unit, samples, series) {
  const now = /** @type {Sample} */ (samples.at(-1));
  const readers = Object.values(series);
  const top = roundUp(Math.max(...readers.flatMap((read) => samples.map(read))));
  const x = (/** @type {Sample} */ sample) => (WIDTH * (1 - (now.at - sample.at) / HISTORY_MS)).toFixed(1);
  const lines = readers.map((read, i) => {
    const points = samples.map((sample) => `${x(sample)},${(HEIGHT * (1 - read(sample) / top)).toFixed(1)}`).join(' ');
    const area = readers.length === 1 && h('polygon', { points: `${x(samples[0])},${HEIGHT} ${points} ${WIDTH},${HEIGHT}` });
    return h(`g.series-${i}`, null, area, h('polyline', { points }));
  });
  const current = Math.max(...readers.map((read) => read(now)));
  return h(
    'figure.card.chart',
    { 'aria-label': title },
    h('figcaption', null, h('h3', null, title), h('p', null, h('strong', null, number(current)), ' ', h('span.muted', null, unit))),
    h(
      '.plot',
      null,
      h('.scale', { 'aria-hidden': true }, [top, top / 2, 0].map((value) => h('span', null, number(value)))),
      h(
        'svg',
        { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: 'none', 'aria-hidden': true },
        h('path.grid', { d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join('') }),
        lines.reverse(),
      ),
    ),
    h(
      '.legend',
      null,
      h('span.grow', null, 'Last minute'),
      readers.length > 1 && Object.keys(series).map((name, i) => h(`span.key.series-${i}`, null, name)),
    ),
  );
}

/** @param {number} value */
function number(value) {
  return value.toLocaleString(undefined, { maximumFractionDigits: value < 10 ? 1 : 0 });
}

/**
 * A round number above the value, for the top of a scale.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([2, 4, 6, 10].find((step) => step * power > value) ?? 10);
}
