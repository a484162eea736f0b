import { PICTURE_TYPES, image, pictureOf } from './content.js';
import { filePicker, iconButton } from './controls.js';
import { h, redraw, watch } from './dom.js';
import { icon } from './icons.js';
import { inWords } from './trouble.js';

/** @import {Attachment, Send, Visibility} from '../index.js' */

/**
 * @typedef {object} Draft
 * @property {string} text
 * @property {Attachment[]} attachments
 * @property {string[]} mentions Those who were picked from a menu.
 * @property {any} [reply_to]
 * @property {{seq: number, text?: string, mentions: string[]}} [edit] Of a sent message. It has no text until that is changed.
 * @property {string} [shared] A chat's text as the user's other devices have it.
 * @property {Visibility} [visibility] A post's.
 * @property {any} [audience] A post's, as it is being chosen.
 */

/** A message, a post or a comment that is being written. The store keeps it, and this adds its files. */
export class Writing {
  /** @type {Map<File, AbortController>} */
  #uploading = new Map();
  #s;

  /**
   * @param {import('./session.js').Session} s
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
   * @param {{findMentions?: boolean}} [options]
   */
  send(op, fields, options) {
    const { text, attachments, reply_to } = this.draft;
    if (!this.ready) return;
    try {
      this.#s.store.sends.add(op, /** @type {any} */ ({ text: text.trim() || undefined, attachments: attachments.length > 0 ? attachments : undefined, reply_to, ...fields }), options);
    } catch (error) {
      return this.#s.tell(inWords(this.#s.words, /** @type {Error} */ (error)));
    }
    this.#s.store.setDraft(this.name, undefined);
    if (this.#uploading.size > 0) this.#s.tell(this.#s.words.sentWithoutUpload);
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
    return filePicker(icon('image'), { 'aria-label': this.#s.words.attach, multiple: true }, (files) => this.#attachAll(files));
  }

  tray() {
    const { words } = this.#s;
    const stored = this.draft.attachments.map((file) => {
      const [src, name] = [pictureOf(this.#s, file), file.name ?? words.file];
      return h('.tray-item', { key: file.url, title: name }, src ? image(src, { alt: name }) : icon('file'), iconButton('close', words.remove(name), () => this.#remove(file)));
    });
    const waiting = [...this.#uploading].map(([{ name }, upload]) =>
      h('.tray-item', { title: name }, h('.spinner', { role: 'progressbar', 'aria-label': words.uploading }), iconButton('close', words.cancelUpload(name), () => upload.abort())),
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
    // A browser takes a file's type from its name, and so would the server if told application/octet-stream.
    const typed = !picture && PICTURE_TYPES.includes(file.type) ? new File([file], file.name, { type: 'application/x-binary' }) : file;
    const stored = await this.#s.attempt((signal) => this.#s.upload(typed, signal), cancel.signal);
    this.#uploading.delete(file);
    return stored && picture ? { ...stored, width: picture.width, height: picture.height } : stored;
  }

  /** @param {Attachment} file */
  #remove({ url }) {
    this.change({ attachments: this.draft.attachments.filter((file) => file.url !== url) });
    void this.#s.attempt(() => this.#s.store.client.deleteFile(url));
  }
}
