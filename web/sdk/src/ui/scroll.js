const NEAR_END_PX = 40;

/**
 * Where a reader is in a list. It outlives the box that shows the list.
 * @typedef {object} Position
 * @property {number} [seq] The row to come back to. Without one, the list opens at its end.
 * @property {number} offset How far below the top of the box that row is.
 * @property {boolean} atEnd The last row of all is in view.
 * @property {number[]} [inView] The `seq` of the first and of the last row in view.
 */

/**
 * Keeps a scrolling box where its reader left it while its content changes: at the
 * end if it was there, and otherwise on the same row. Not every browser anchors scrolling.
 */
export class Scroller {
  #box;
  #position;
  #hasEnd;
  #onMove;
  #observer = new ResizeObserver(() => this.settle());
  /** @type {{end: number, scrollTop: number, row?: HTMLElement, rowTop: number} | undefined} As last measured. Undefined until the box is shown. */
  #last;

  /**
   * @param {HTMLElement} box Its one child holds the rows, which have `data-seq`.
   * @param {Position} position
   * @param {() => boolean} hasEnd Whether the rows go on to the last of all. The end of a page of them is not followed.
   * @param {(atEndChanged: boolean) => void} onMove Called when the position has been measured.
   */
  constructor(box, position, hasEnd, onMove) {
    this.#box = box;
    this.#position = position;
    this.#hasEnd = hasEnd;
    this.#onMove = onMove;
    this.#observer.observe(box);
    this.#observer.observe(this.#content);
    box.addEventListener('scroll', () => this.settle());
  }

  get #content() {
    return /** @type {HTMLElement} */ (this.#box.firstElementChild);
  }

  stop() {
    this.#observer.disconnect();
    this.#position.atEnd = false;
  }

  /** Makes up for whatever has changed size since it was last called. */
  settle() {
    const [box, last] = [this.#box, this.#last];
    if (box.clientHeight === 0) {
      this.#last = undefined;
      return this.#report(false);
    }
    const end = box.scrollHeight - box.clientHeight;
    if (!last) {
      const { seq, offset } = this.#position;
      const row = seq === undefined ? undefined : this.#firstRow((other) => Number(other.dataset.seq) >= seq);
      box.scrollTop = row ? row.offsetTop - offset : end;
    } else if (this.#position.atEnd && this.#hasEnd() && Math.min(last.end, end) - box.scrollTop < NEAR_END_PX) {
      if (end !== last.end) box.scrollTop = end;
    } else if (last.row?.isConnected && last.row.offsetTop !== last.rowTop) {
      // When rows go, the browser has already pulled back a position that would be past the new end.
      const wasPulledBack = last.scrollTop > end && end - box.scrollTop < 1;
      box.scrollTop = (wasPulledBack ? last.scrollTop : box.scrollTop) + last.row.offsetTop - last.rowTop;
    }
    this.#measure();
  }

  /** @param {HTMLElement} [row] The end, if left out. */
  show(row) {
    this.#box.scrollTop = row ? row.offsetTop - this.#box.clientHeight / 3 : this.#box.scrollHeight;
    this.#measure();
  }

  #measure() {
    const { scrollTop, scrollHeight, clientHeight } = this.#box;
    const end = scrollHeight - clientHeight;
    const atEnd = this.#hasEnd() && end - scrollTop < NEAR_END_PX;
    const lastRow = this.#rowFrom(this.#content.lastElementChild, 'previousElementSibling');
    const row = this.#firstRow(({ offsetTop }) => offsetTop >= scrollTop) ?? lastRow;
    // With no rows yet, there is no place to keep.
    this.#last = row && { end, scrollTop, row, rowTop: row.offsetTop };
    // One who leaves at the end comes back to the last row that they saw, with what has come since below it.
    const mark = atEnd ? lastRow : row;
    if (mark) Object.assign(this.#position, { seq: Number(mark.dataset.seq), offset: atEnd ? 0 : mark.offsetTop - scrollTop });
    const bottomRow = this.#firstRow(({ offsetTop, offsetHeight }) => offsetTop + offsetHeight >= scrollTop + clientHeight) ?? lastRow;
    this.#report(atEnd, row && [row, bottomRow ?? row].map(({ dataset }) => Number(dataset.seq)));
  }

  /**
   * @param {boolean} atEnd
   * @param {number[]} [inView]
   */
  #report(atEnd, inView = this.#position.inView) {
    const atEndChanged = atEnd !== this.#position.atEnd;
    Object.assign(this.#position, { atEnd, inView });
    this.#onMove(atEndChanged);
  }

  /** @param {(row: HTMLElement) => boolean} isFarEnough */
  #firstRow(isFarEnough) {
    const { children } = this.#content;
    const rowAt = (/** @type {number} */ i) => this.#rowFrom(children[i], 'nextElementSibling');
    const hasArrived = (/** @type {HTMLElement | undefined} */ row) => !row || isFarEnough(row);
    return rowAt(firstWhere(children.length, (i) => hasArrived(rowAt(i))));
  }

  /**
   * @param {any} node A row, or something between rows such as a date.
   * @param {'nextElementSibling' | 'previousElementSibling'} direction
   * @returns {HTMLElement | undefined}
   */
  #rowFrom(node, direction) {
    while (node && !node.dataset.seq) node = node[direction];
    return node ?? undefined;
  }
}

/**
 * A binary search for the first index from which a condition holds. It returns `length` if there is none.
 * @param {number} length
 * @param {(i: number) => boolean} holds
 */
export function firstWhere(length, holds) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
