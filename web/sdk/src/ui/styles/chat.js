// The element's own styles: the chat list, the open chat, its composer and calls.
export const chat = /* css */ `
:host { display: block; box-sizing: border-box; width: 100%; height: 36rem; overflow: hidden; }
:host([hidden]) { display: none; }
.root { container: pane / inline-size; position: relative; isolation: isolate; display: flex; flex-direction: column; height: 100%; background: var(--surface); text-align: start; white-space: normal; }
.connection { padding: 5px 14px; background: var(--warn-tint); color: var(--warn); font-size: var(--small); text-align: center; }
.root .toasts { top: 68px; }
.chats { display: grid; flex: 1; grid-template: minmax(0, 1fr) / clamp(18em, 31%, 23em) minmax(0, 1fr); min-height: 0; }
.chats.single { grid-template-columns: minmax(0, 1fr); }

.chat-list { display: flex; flex-direction: column; border-inline-end: 1px solid var(--line); }
.chat-list > header { display: flex; flex-wrap: wrap; align-items: center; padding-block: 12px 8px; padding-inline: 18px 10px; }
.chat-list > header h2 { flex-basis: auto; }
.chat-list > .segments { flex-wrap: wrap; }
.chat-list > :is(.search, .segments) { margin: 0 14px 8px; }
.chat-rows > :is(h3, p) { padding: 8px 10px 4px; }
.chat-rows .stranded { margin: 4px 8px 8px; padding: 10px 12px; }
/* Contained, so that typing paints none of it. */
.chat-rows { flex: 1; contain: strict; padding: 2px 6px 6px; overflow-y: auto; }
.chat-row { display: flex; align-items: center; gap: 12px; width: 100%; padding: 9px 10px; border-radius: 12px; outline-offset: -2px; }
.chat-row:hover { background: var(--hover); }
.chat-row[aria-current='true'] { background: var(--tint); }
.chat-row .avatar { --size: 46px; }
.chat-row .line { gap: 4px; min-height: 22px; }
.chat-row time { flex: none; color: var(--muted); font-size: var(--tiny); }
.chat-row .ticks { color: var(--muted); }
.chat-row .ticks.read { color: var(--accent); }
.chat-row.silent .badge { background: light-dark(#667085, #4b5568); color: #fff; }
.preview, .subtitle { color: var(--muted); font-size: var(--small); }
.accent { color: var(--accent); }
.mark { display: flex; color: var(--muted); }
.mark .icon { width: 15px; height: 15px; }
.badge.mention { padding: 0; }

.no-chat { display: grid; place-items: center; background: var(--sunken); }
.chat { display: flex; flex-direction: column; background: var(--sunken); }
.chat > header { display: flex; flex-wrap: wrap; align-items: center; gap: 0 12px; padding-block: 9px; padding-inline: 16px 12px; border-bottom: 1px solid var(--line); background: var(--surface); }
.chat > header h2 { font-size: var(--text); font-weight: 600; letter-spacing: -0.01em; }
.chat > header > .grow { flex-basis: 4em; }
.header-actions { display: flex; margin-inline-start: auto; }
.chat .is-back { display: none; margin-inline: -10px -8px; }
.chat.thread .is-back { display: grid; }
.pin-bar { display: flex; align-items: center; gap: 8px; padding: 7px 16px; border-bottom: 1px solid var(--line); background: var(--surface); color: var(--muted); font-size: var(--small); outline-offset: -2px; }
.pin-bar :is(.icon, strong) { flex: none; color: var(--accent); }
.pin-bar .icon { width: 16px; }
.parent { display: flex; flex-direction: column; gap: 4px; margin-bottom: 8px; padding: 10px 14px; }
.parent .pictures { max-width: 300px; }

/* Contained, so that typing lays out none of it. A Scroller holds its place. */
.history { position: relative; flex: 1; contain: strict; overflow: hidden auto; overflow-anchor: none; }
.messages { display: flex; outline-offset: -2px; flex-direction: column; justify-content: end; gap: 2px; min-height: 100%; padding: 36px 18px 12px; }
.aside { align-self: center; max-width: 90%; margin: 6px 0 2px; color: var(--muted); font-size: var(--tiny); text-align: center; overflow-wrap: anywhere; }
.aside .reaction { margin-inline-start: 6px; color: var(--ink); }
.aside.day { padding: 2px 10px; border-radius: 10px; background: var(--hover); font-weight: 600; }
.to-latest { position: relative; }
.to-latest .icon-button { position: absolute; inset-inline-end: 16px; bottom: 12px; background: var(--raised); box-shadow: var(--shadow); }

.message { position: relative; display: flex; align-items: end; gap: 8px; outline: 0; }
.message.first { margin-top: 7px; }
.message.mine { justify-content: end; }
.message:focus .bubble { outline: 2px solid var(--accent); outline-offset: 1px; }
.sender-face { flex: none; width: 28px; }
.bubble {
  --soft: var(--muted);
  --inset: var(--hover);
  --bar: var(--accent);
  min-width: 0;
  max-width: min(80%, 520px);
  padding: 7px 12px;
  border-radius: 18px;
  background: var(--raised);
  box-shadow: 0 1px 1.5px rgb(20 30 60 / 9%);
}
.body { display: flow-root; }
.message:not(.mine) .bubble { border-end-start-radius: 6px; }
.message:not(.mine, .first) .bubble { border-start-start-radius: 6px; }
.mine .bubble { --soft: var(--on-fill); --bar: var(--on-fill); --inset: rgb(0 0 0 / 16%); border-end-end-radius: 6px; background: var(--fill); color: var(--on-fill); }
.mine:not(.first, .pending) .bubble { border-start-end-radius: 6px; }
.mine .bubble :is(a, .link) { color: inherit; }
.mentioned .bubble { box-shadow: 0 0 0 1.5px var(--accent); }
.mine.pending .bubble { --soft: var(--muted); --inset: var(--hover); background: var(--tint); color: var(--ink); }
.streaming .text::after { content: '▍'; color: var(--accent); }
.bubble em { color: var(--soft); }
.bubble .pictures { width: 300px; max-width: calc(100% + 16px); margin: -3px -8px 5px; border-radius: 14px; }
.bubble :is(.sender, .quote) + .pictures { margin-top: 4px; }
.bubble:has(.pictures) { max-width: min(80%, 308px); }
.sender { color: light-dark(oklch(47% 0.13 var(--hue)), oklch(78% 0.12 var(--hue))); font-size: var(--small); }
.meta { display: flex; float: inline-end; align-items: center; gap: 3px; margin-block: 6px -3px; margin-inline: 10px -3px; color: var(--soft); font-size: var(--tiny); user-select: none; }
.ticks { display: flex; }
.ticks .icon { width: 15px; height: 15px; stroke-width: 2.1; }
.meta .ticks.read { color: #7dffc4; }
.receipts { text-align: end; }
.receipts .link { padding: 3px 4px; color: var(--muted); font-size: var(--tiny); font-weight: 500; }

.quote { display: block; padding: 3px 9px; border-inline-start: 3px solid var(--accent); border-radius: 5px; font-size: var(--small); }
.quote strong { color: var(--accent); }
.bubble .quote { width: 100%; margin: 3px 0 4px; background: var(--inset); }
.mine .quote { border-color: currentColor; }
.mine .quote strong { color: inherit; }
.reactions { display: flex; flex-wrap: wrap; align-items: end; gap: 4px; padding: 5px 0 2px; }
.reactions .meta { margin-inline-start: auto; padding-inline-start: 8px; }
.reaction { max-width: 100%; padding: 2px 8px; overflow: hidden; border-radius: 12px; background: var(--inset, var(--hover)); font-size: var(--small); font-weight: 500; }
.reaction[aria-pressed='true'] { background: var(--tint); color: var(--accent); box-shadow: inset 0 0 0 1px var(--accent); }
.mine .reaction[aria-pressed='true'] { background: var(--on-fill); color: var(--fill); box-shadow: none; }

.poll { display: flex; flex-direction: column; gap: 4px; width: 17em; max-width: 100%; margin-top: 6px; }
.poll-option { display: flex; align-items: center; gap: 8px; padding: 7px 10px; border-radius: 10px; background: linear-gradient(var(--bar) 0 0) left bottom / var(--share, 0%) 3px no-repeat var(--inset); }
.poll-option:dir(rtl) { background-position: right bottom; }
.poll-option:disabled { opacity: 1; }
.option-text { overflow-wrap: anywhere; }
.choice-mark { display: grid; flex: none; place-items: center; width: 18px; height: 18px; border: 1.5px solid; border-radius: 50%; }
.choice-mark .icon { width: 12px; height: 12px; stroke-width: 3; }
.poll-notes { display: flex; flex-wrap: wrap; align-items: center; gap: 0 12px; color: var(--soft); font-size: var(--small); }
.poll-notes .link { padding-block: 3px; }
.link-preview a { display: flex; gap: 10px; width: 22em; max-width: 100%; margin-top: 6px; padding: 7px 10px; border-radius: 10px; background: var(--inset); color: inherit; font-size: var(--small); text-decoration: none; }
.link-preview img { flex: none; width: 56px; height: 56px; border-radius: 6px; object-fit: cover; }
.description { display: -webkit-box; overflow: hidden; overflow-wrap: anywhere; -webkit-box-orient: vertical; -webkit-line-clamp: 2; }

.toolbar { position: absolute; z-index: 2; bottom: calc(100% - 6px); inset-inline-start: 0; display: none; flex-wrap: wrap; max-width: 100%; padding: 2px; border: 1px solid var(--line); border-radius: 20px; background: var(--raised); box-shadow: var(--shadow); }
.mine .toolbar { inset-inline: auto 0; }
.toolbar .icon-button { width: 32px; height: 32px; font-size: 16px; }
.toolbar .icon { width: 18px; height: 18px; }
.message:focus-within .toolbar { display: flex; }
@media (hover: hover) {
  .bubble:hover .toolbar { display: flex; }
  /* A click leaves focus behind. The toolbar keeps its place in the tab order, but is out of the way. */
  .message:not(:focus-visible, :has(:focus-visible)) .bubble:not(:hover) .toolbar { opacity: 0; pointer-events: none; }
}

.composer { position: relative; padding: 9px 12px; border-top: 1px solid var(--line); background: var(--surface); }
.composer-row { display: flex; align-items: end; gap: 4px; }
.composer-row .icon-button, .send { width: 39px; height: 39px; }
.composer textarea { flex: 1; width: 0; max-height: 150px; padding-inline: 15px; border-radius: 20px; }
.composer textarea:focus-visible { border-color: var(--accent); outline: 0; }
.send { display: grid; flex: none; place-items: center; border-radius: 50%; background: var(--fill); color: var(--on-fill); }
.send .icon { stroke-width: 2.3; }
.composer-context { display: flex; align-items: center; gap: 12px; padding-block: 0 8px; padding-inline: 10px 2px; }
.composer-context > .icon { color: var(--accent); }
.mention-menu { position: absolute; z-index: 3; bottom: calc(100% + 6px); inset-inline-start: 12px; width: 17em; max-width: calc(100% - 24px); padding: 5px; border-radius: 14px; background: var(--raised); box-shadow: var(--shadow); }
.composer:not(:focus-within) .mention-menu { display: none; }
.mention-menu button { display: flex; align-items: center; gap: 10px; width: 100%; padding: 6px 8px; border-radius: 10px; }
.mention-menu button:is(:hover, [aria-selected='true']) { background: var(--tint); }

.request-bar { display: flex; flex-direction: column; gap: 8px; padding: 10px 14px; border-top: 1px solid var(--line); background: var(--surface); text-align: center; overflow-wrap: anywhere; }

.call { display: flex; flex-direction: column; max-height: 70%; border-bottom: 1px solid var(--line); background: var(--tint); }
.call-bar { display: flex; flex-wrap: wrap; align-items: center; gap: 6px 12px; padding: 9px 14px; }
.call-bar > .grow { flex-basis: 5em; }
.call-bar .actions { align-items: center; margin-inline-start: auto; }
.call-bar .button.danger { background: var(--surface); }
.call-bar [aria-checked='false'] { background: var(--surface); color: var(--danger); }
.call-bar [aria-checked='false']::after { content: ''; position: absolute; width: 26px; border-top: 2px solid; rotate: 45deg; }
.videos { position: relative; flex: 0 1 20rem; min-height: 0; background: #000; }
.videos video { position: absolute; width: 100%; height: 100%; }
.videos .own { scale: -1 1; }
.videos .remote + .own { inset-inline-end: 10px; bottom: 10px; width: auto; max-width: 30%; height: 28%; border-radius: 8px; object-fit: cover; }

@container pane (max-width: 51em) {
  .chats { grid-template-columns: minmax(0, 1fr); }
  .chat-list { border-inline-end: 0; }
  .no-chat, .in-chat .chat-list { display: none; }
  .chat .is-back { display: grid; }
  .messages { padding-inline: 12px; }
}
`;
