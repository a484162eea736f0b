const NEAR_END_PX = 40;

/**
 * Keeps a scrolling box where its reader left it while its content changes: at the
 * end if it was there, and otherwise on the same row. Not every browser anchors scrolling.
 * @param {HTMLElement} box Its one child holds the rows.
 * @param {() => boolean} followsEnd
 * @param {(atEnd: boolean) => void} report
 * @returns {() => void} Stops it.
 */
export function holdScroll(box, followsEnd, report) {
  const content = /** @type {HTMLElement} */ (box.firstElementChild);
  /** @type {{end: number, row?: HTMLElement, rowTop: number}} */
  let last = { end: 0, rowTop: 0 };
  const settle = () => {
    const end = box.scrollHeight - box.clientHeight;
    if (followsEnd() && Math.min(last.end, end) - box.scrollTop < NEAR_END_PX) {
      if (end !== last.end) box.scrollTop = end;
    } else if (last.row?.isConnected && last.row.offsetTop !== last.rowTop) {
      box.scrollTop += last.row.offsetTop - last.rowTop;
    }
    const rows = /** @type {HTMLElement[]} */ ([...content.querySelectorAll('[data-seq]')]);
    const row = rows.find(({ offsetTop }) => offsetTop >= box.scrollTop);
    last = { end, row, rowTop: row?.offsetTop ?? 0 };
    report(end - box.scrollTop < NEAR_END_PX);
  };
  const observer = new ResizeObserver(settle);
  observer.observe(box);
  observer.observe(content);
  box.addEventListener('scroll', settle);
  settle();
  return () => observer.disconnect();
}
