import { isPicture, ownFile } from './content.js';
import { filePicker, iconButton } from './controls.js';
import { h, redraw, watch } from './dom.js';
import { icon } from './icons.js';
import { explain } from './trouble.js';

/** @import {Attachment, Send, Visibility} from '../index.js' */
/** @import {Audience} from '../../../demo/feed/audience.js' */
/** @typedef {{text: string, attachments: Attachment[], mentions: string[], reply_to?: any, visibility?: Visibility, audience?: Audience}} Draft */

/** A message, a post or a comment that is being written. The store keeps it, and this adds its files. */
export class Writing {
  /** @type {Map<File, AbortController>} */
  #uploading = new Map();
  #s;

  /**
   * @param {import('../../../demo/model/session.js').Session} s
   * @param {string} name
   */
  constructor(s, name) {
    this.#s = s;
    this.name = name;
  }

  /** @returns {Draft} */
  get draft() {
    return { text: '', attachments: [], mentions: [], ...watch(this.#s.store.draft(this.name)) };
  }

  /** @param {Partial<Draft>} fields */
  change(fields) {
    this.#s.store.setDraft(this.name, { ...this.draft, ...fields });
  }

  get ready() {
    return this.draft.text.trim() !== '' || this.draft.attachments.length > 0;
  }

  get uploading() {
    return this.#uploading.size > 0;
  }

  /** The props of its text box. */
  input() {
    return { value: this.draft.text, dir: 'auto', autocomplete: 'off', oninput: (/** @type {any} */ event) => this.change({ text: event.target.value }) };
  }

  /**
   * Hands it to the store, which sends it once and keeps it if it is refused.
   * @param {Send['op']} op
   * @param {object} fields
   */
  send(op, fields) {
    const { text, attachments, reply_to } = this.draft;
    if (!this.ready) return;
    try {
      this.#s.store.sends.add(op, /** @type {any} */ ({ text: text.trim() || undefined, attachments: attachments.length > 0 ? attachments : undefined, reply_to, ...fields }));
    } catch (error) {
      return this.#s.tell(explain(/** @type {Error} */ (error)));
    }
    this.#s.store.setDraft(this.name, undefined);
    if (this.#uploading.size > 0) this.#s.tell('Sent without what is still uploading. You can send that when it is ready.');
  }

  /** @param {Send} send A refused one, to correct. It joins whatever has been written since. */
  takeBack({ id, data }) {
    const [refused, draft] = [/** @type {Partial<Draft>} */ (data), this.draft];
    const text = [refused.text, draft.text].filter(Boolean).join('\n');
    const attachments = [...(refused.attachments ?? []), ...draft.attachments];
    // Neither's audience may widen unasked.
    const audience = refused.visibility ? { visibility: refused.visibility, audience: undefined } : {};
    this.change({ text, attachments, reply_to: refused.reply_to, ...audience });
    this.#s.store.sends.discard(id);
  }

  /** @param {ClipboardEvent} event */
  paste = (event) => this.#attachAll([...(event.clipboardData?.files ?? [])]);

  picker() {
    return filePicker(icon('image'), { 'aria-label': 'Attach pictures or files', multiple: true }, (files) => this.#attachAll(files));
  }

  tray() {
    const stored = this.draft.attachments.map((file) =>
      h(
        '.tray-item',
        { key: file.url, title: file.name },
        isPicture(file) ? h('img', { src: ownFile(file.url), alt: file.name }) : icon('file'),
        iconButton('close', `Remove ${file.name}`, () => this.#remove(file)),
      ),
    );
    const waiting = [...this.#uploading].map(([{ name }, upload]) =>
      h('.tray-item', { title: name }, h('.spinner', { role: 'progressbar', 'aria-label': 'Uploading' }), iconButton('close', `Cancel ${name}`, () => upload.abort())),
    );
    return stored.length + waiting.length > 0 && h('.tray', null, stored, waiting);
  }

  /** @param {File[]} files */
  async #attachAll(files) {
    const uploads = files.map((file) => this.#upload(file));
    redraw();
    for (const upload of uploads) {
      const stored = await upload;
      if (stored) this.change({ attachments: [...this.draft.attachments, stored] });
    }
  }

  /** @param {File} file */
  async #upload(file) {
    const cancel = new AbortController();
    this.#uploading.set(file, cancel);
    const picture = await createImageBitmap(file).catch(() => undefined);
    const stored = await this.#s.attempt((signal) => this.#s.upload(file, signal), cancel.signal);
    this.#uploading.delete(file);
    return stored && picture ? { ...stored, width: picture.width, height: picture.height } : stored;
  }

  /** @param {Attachment} file */
  #remove({ url }) {
    this.change({ attachments: this.draft.attachments.filter((file) => file.url !== url) });
    void this.#s.attempt(() => this.#s.store.client.deleteFile(url));
  }
}
