/**
 * The ID of the direct conversation between two users.
 * @param {string} a
 * @param {string} b
 */
export function directConv(a, b) {
  const ids = [a, b].sort(compareUtf8).map((id) => id.replaceAll('%', '%25').replaceAll(':', '%3A'));
  return `conv:${ids.join(':')}`;
}

/**
 * JavaScript's own order is by UTF-16 unit, which differs from the server's for emoji.
 * @param {string} a
 * @param {string} b
 */
function compareUtf8(a, b) {
  const [x, y] = [a, b].map((id) => new TextEncoder().encode(id));
  const at = x.findIndex((byte, i) => byte !== y[i]);
  return at < 0 ? x.length - y.length : x[at] - (y[at] ?? -1);
}
