import { ownFile } from './content.js';
import { filePicker, iconButton } from './controls.js';
import { h, redraw } from './dom.js';
import { icon } from './icons.js';

/** @import {Attachment} from '../../sdk/src/index.js' */
/** @import {Session} from '../model/session.js' */

/** The files attached to something that is still being written. */
export class Uploads {
  /** @type {Attachment[]} */
  files = [];
  inFlight = 0;
  #s;

  /** @param {Session} s */
  constructor(s) {
    this.#s = s;
  }

  /** @param {File[]} files */
  async add(files) {
    this.inFlight += files.length;
    redraw();
    for (const file of files) {
      const stored = await this.#s.upload(file);
      if (stored) this.files.push(stored);
      this.inFlight--;
    }
  }

  /** @param {ClipboardEvent} event */
  paste = (event) => void this.add([...(event.clipboardData?.files ?? [])]);

  picker() {
    return filePicker(icon('image'), { 'aria-label': 'Attach pictures or files', multiple: true }, (files) => this.add(files));
  }

  tray() {
    if (this.files.length + this.inFlight === 0) return undefined;
    return h(
      '.tray',
      null,
      this.files.map((file) =>
        h(
          '.tray-item',
          { key: file.url, title: file.name },
          file.width ? h('img', { src: ownFile(file.url), alt: file.name }) : icon('file'),
          iconButton('close', `Remove ${file.name}`, () => this.#remove(file)),
        ),
      ),
      this.inFlight > 0 && h('.tray-item', { role: 'progressbar', 'aria-label': 'Uploading' }, h('.spinner')),
    );
  }

  /** @param {Attachment} file */
  #remove(file) {
    this.files = this.files.filter((other) => other !== file);
    void this.#s.toast.attempt(this.#s.client.deleteFile(file.url));
  }
}
