// Colours, type and the controls that the element shares with the demo and the console. A page sets the --im- variables.
export const base = /* css */ `
:root, :host {
  --page: light-dark(#eef1f6, #0c0f15);
  --surface: var(--im-surface, light-dark(#fff, #171b24));
  --raised: var(--im-raised, light-dark(#fff, #232936));
  --sunken: var(--im-background, light-dark(#f3f5f9, #10141b));
  --hover: color-mix(in srgb, var(--ink) 6%, transparent);
  --line: var(--im-border, light-dark(#e1e5ed, #29303d));
  --ink: var(--im-text, light-dark(#161b26, #e9ecf2));
  --muted: var(--im-muted, light-dark(#5a6375, #a3adbf));
  --accent: var(--im-accent, light-dark(#3554d1, #8fa6ff));
  --fill: var(--im-fill, light-dark(#4263eb, #3f5cd6));
  --on-fill: var(--im-on-fill, #fff);
  --tint: light-dark(color-mix(in srgb, var(--fill) 12%, var(--surface)), color-mix(in srgb, var(--fill) 24%, var(--surface)));
  --good: var(--im-online, light-dark(#1f9d55, #3ecf7e));
  --warn: var(--im-warning, light-dark(#8f5400, #ffc15e));
  --warn-tint: color-mix(in srgb, #ffb020 16%, var(--surface));
  --danger: var(--im-danger, light-dark(#bd2339, #ff7b8b));
  --shadow: 0 8px 30px light-dark(rgb(20 30 60 / 16%), rgb(0 0 0 / 50%));
  --text: var(--im-font-size, 0.9375rem);
  --large: calc(var(--text) * 1.15);
  --small: calc(var(--text) * 0.9);
  --tiny: calc(var(--text) * 0.8);
}
:root { color-scheme: light dark; }
:root[data-theme='light'] { color-scheme: light; }
:root[data-theme='dark'] { color-scheme: dark; }

/* Some text fonts hold colourless copies of the commonest emoji. */
@font-face {
  font-family: Emoji;
  src: local('Apple Color Emoji'), local('Segoe UI Emoji'), local('Noto Color Emoji');
  unicode-range: U+1F600-1F64F;
}

* { box-sizing: border-box; scrollbar-width: thin; scrollbar-color: var(--line) transparent; }
body, h1, h2, h3, p, figure { margin: 0; }
body { background: var(--page); }
body, .root {
  color: var(--ink);
  font: var(--text) / 1.4 var(--im-font, Emoji, Inter, system-ui, 'PingFang SC', 'Microsoft YaHei', 'Noto Sans CJK SC', sans-serif);
  -webkit-tap-highlight-color: transparent;
}
h2 { font-size: calc(var(--text) * 1.33); letter-spacing: -0.02em; }
h3 { font-size: var(--text); }
h3, strong { font-weight: 600; }
a { color: var(--accent); }
button, input, textarea, select { font: inherit; color: inherit; }
button { padding: 0; border: 0; background: none; text-align: start; cursor: pointer; }
button:disabled { opacity: 0.45; cursor: default; }
:focus-visible, label:has(> .unseen:focus-visible) { outline: 2px solid var(--accent); outline-offset: 1px; }

input, textarea, select {
  min-width: 0;
  padding: 8px 12px;
  border: 1px solid var(--line);
  border-radius: 10px;
  background: var(--sunken);
}
:is(input, textarea):focus-visible { outline-offset: -1px; }
input[type='checkbox'] { width: 16px; height: 16px; margin: 0; flex: none; accent-color: var(--fill); }
textarea { resize: none; field-sizing: content; }
select {
  padding-block: 6px;
  padding-inline: 10px 28px;
  background:
    linear-gradient(45deg, transparent 50%, var(--muted) 50%) right 15px center / 5px 5px no-repeat,
    linear-gradient(135deg, var(--muted) 50%, transparent 50%) right 10px center / 5px 5px no-repeat var(--sunken);
  font-size: var(--small);
  appearance: none;
  cursor: pointer;
}
select:dir(rtl) { background-position: left 10px center, left 15px center; }
::placeholder { color: var(--muted); }
.secret { -webkit-text-security: disc; }

.grow { flex: 1; min-width: 0; }
.line { display: flex; align-items: center; gap: 8px; min-width: 0; }
.stack { display: flex; flex-direction: column; gap: 14px; min-width: 0; }
.inline { display: flex; flex-wrap: wrap; align-items: end; justify-content: end; gap: 8px; }
.inline .field { flex: 1 1 8em; }
.inline .button { min-height: 39px; }
.actions { display: flex; flex-wrap: wrap; justify-content: end; gap: 8px; }
.centred { justify-content: center; text-align: center; }
.clip { display: block; min-width: 0; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; unicode-bidi: plaintext; }
/* A line runs the way of its own words, and still sits at the page's start. */
.clip { text-align: left; }
.clip:dir(rtl) { text-align: right; }
.text { white-space: pre-wrap; overflow-wrap: anywhere; unicode-bidi: plaintext; }
.muted { color: var(--muted); font-size: var(--small); }
.failed, .preview.failed { color: var(--danger); }
.failure { display: flex; flex-wrap: wrap; justify-content: end; gap: 0 10px; color: var(--danger); font-size: var(--small); overflow-wrap: anywhere; }
.failure .link { padding-block: 3px; }
.stack.tight { gap: 8px; }
.bounded { max-height: 420px; overflow: hidden auto; }
.rows.bounded > *, .dialog-body > * { flex: none; }
.unseen { position: absolute; width: 1px; height: 1px; padding: 0; opacity: 0; }
.icon { width: 20px; height: 20px; flex: none; fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linecap: round; stroke-linejoin: round; }
.icon.pointing:dir(rtl) { scale: -1 1; }

.button {
  position: relative;
  display: inline-flex;
  flex: none;
  align-items: center;
  max-width: 100%;
  min-height: 34px;
  padding: 2px 14px;
  border-radius: 10px;
  font-size: var(--small);
  font-weight: 600;
  overflow-wrap: anywhere;
  cursor: pointer;
}
.button:hover:not(:disabled), .send:hover:not(:disabled) { filter: brightness(0.96); }
.button.plain { background: var(--tint); color: var(--accent); }
.button.primary { background: var(--fill); color: var(--on-fill); }
.button.danger { background: color-mix(in srgb, var(--danger) 13%, transparent); color: var(--danger); }
.icon-button {
  position: relative;
  display: grid;
  flex: none;
  place-items: center;
  width: 36px;
  height: 36px;
  border-radius: 50%;
  color: var(--muted);
  cursor: pointer;
}
.icon-button:hover { background: var(--hover); color: var(--ink); }
.link { color: var(--accent); font-size: var(--small); font-weight: 600; }
.link:hover { text-decoration: underline; }
.load-more { align-self: center; padding: 10px; }

.field { display: flex; flex-direction: column; gap: 5px; min-width: 0; text-align: start; }
.field > span, legend { color: var(--muted); font-size: var(--small); font-weight: 500; }
.field textarea { min-height: 64px; max-height: 240px; }
.field textarea.short { min-height: 39px; }
.search { border-color: transparent; font-size: var(--small); }
.segments { display: flex; flex: none; gap: 4px; overflow-x: auto; }
.segments button { padding: 5px 12px; border-radius: 15px; color: var(--muted); font-size: var(--small); font-weight: 500; white-space: nowrap; outline-offset: -2px; }
.segments [aria-pressed='true'] { background: var(--tint); color: var(--accent); }
.field select { min-height: 39px; }
.choices { display: flex; flex-wrap: wrap; gap: 6px; min-width: 0; margin: 0; padding: 0; border: 0; }
.choices legend { padding: 0 0 6px; }
.choice { display: flex; align-items: center; gap: 8px; max-width: 100%; min-height: 36px; padding: 4px 12px 4px 10px; border: 1px solid var(--line); border-radius: 10px; font-size: var(--small); cursor: pointer; }
.choice:has(:checked) { border-color: var(--accent); background: var(--tint); }

.toggle { display: flex; flex: none; align-items: center; justify-content: space-between; gap: 8px; border-radius: 6px; }
.track { width: 34px; height: 20px; padding: 2px; border-radius: 10px; background: light-dark(#c3cad8, #414a5c); transition: background 0.15s; }
.track::after { content: ''; display: block; width: 16px; height: 16px; border-radius: 50%; background: #fff; transition: translate 0.15s; }
[aria-checked='true'] .track { background: var(--fill); }
[aria-checked='true'] .track::after { translate: 14px; }
[aria-checked='true'] .track:dir(rtl)::after { translate: -14px; }

.badge { flex: none; min-width: 20px; padding: 0 6px; border-radius: 10px; background: var(--fill); color: var(--on-fill); font-size: var(--tiny); font-weight: 600; line-height: 1.67; text-align: center; }
.chip { flex: none; padding: 2px 8px; border-radius: 10px; background: var(--tint); color: var(--accent); font-size: var(--tiny); font-weight: 600; }

.avatar {
  --size: 42px;
  position: relative;
  display: grid;
  flex: none;
  place-items: center;
  width: var(--size);
  height: var(--size);
  border-radius: 50%;
  background: linear-gradient(150deg, oklch(72% 0.14 var(--hue)), oklch(57% 0.16 calc(var(--hue) + 20)));
  color: #fff;
  font-size: calc(var(--size) * 0.42);
  font-weight: 600;
  line-height: 1;
}
.avatar.small { --size: 28px; }
.avatar.large { --size: 76px; }
.avatar img { position: absolute; width: 100%; height: 100%; border-radius: 50%; object-fit: cover; }
.avatar .icon { width: 52%; height: 52%; }
.avatar.online::after { content: ''; position: absolute; inset-inline-end: 0; bottom: 0; width: 23%; height: 23%; border-radius: 50%; background: var(--good); box-shadow: 0 0 0 2px var(--surface); }

.card { min-width: 0; padding: 16px; border: 1px solid var(--line); border-radius: 16px; background: var(--surface); }
.stranded { flex: none; border-style: dashed; }
.stranded .failure { justify-content: start; margin-top: 4px; }
.rows { display: flex; flex-direction: column; }
.rows > h3 { margin-bottom: 6px; }
.person-row { display: flex; flex-wrap: wrap; align-items: center; justify-content: end; gap: 0 6px; }
.person-row > .person { flex: 1 1 8em; }
.person { display: flex; align-items: center; gap: 12px; min-width: 0; margin-inline: -8px 0; padding: 7px 8px; border-radius: 12px; }
button.person:hover { background: var(--hover); }

.empty { display: flex; flex-direction: column; align-items: center; gap: 6px; max-width: 340px; margin: 0 auto; padding: 48px 24px; text-align: center; }
.empty p { margin-bottom: 8px; color: var(--muted); font-size: var(--small); }
.empty-icon { display: grid; place-items: center; width: 60px; height: 60px; margin: 0 auto 8px; border-radius: 50%; background: var(--tint); color: var(--accent); }
.empty-icon .icon { width: 28px; height: 28px; }

.pictures { display: grid; gap: 3px; overflow: hidden; border-radius: 12px; }
.pictures.several { grid-template-columns: 1fr 1fr; }
.picture { min-width: 0; outline-offset: -2px; cursor: zoom-in; }
.picture img { display: block; width: 100%; height: auto; min-height: 48px; max-height: 340px; object-fit: cover; }
.several img { aspect-ratio: 4 / 3; }
.enlarged { max-width: 100%; margin: auto; border-radius: 10px; }
.file { display: flex; align-items: center; gap: 6px; padding: 4px 0; overflow-wrap: anywhere; }
.tray { display: flex; flex-wrap: wrap; gap: 10px; padding: 6px 4px; }
.tray-item { position: relative; display: grid; place-items: center; width: 64px; height: 64px; border-radius: 10px; background: var(--tint); color: var(--accent); }
.tray-item img { width: 64px; height: 64px; border-radius: 10px; object-fit: cover; }
.tray-item .icon-button { position: absolute; top: -7px; inset-inline-end: -7px; width: 22px; height: 22px; background: var(--ink); color: var(--surface); }
.tray-item .icon-button .icon { width: 14px; }
.spinner { width: 22px; height: 22px; border: 2px solid; border-right-color: transparent; border-radius: 50%; animation: spin 0.8s linear infinite; }

.scrim { position: absolute; z-index: 10; inset: 0; display: flex; align-items: center; justify-content: center; padding: 20px; background: rgb(8 12 22 / 50%); }
.dialog { display: flex; flex-direction: column; width: 100%; max-width: 460px; max-height: 100%; border-radius: 18px; outline: 0; background: var(--surface); box-shadow: var(--shadow); animation: rise 0.15s; }
.dialog:has(.enlarged) { max-width: 900px; }
.dialog > header { display: flex; align-items: center; justify-content: space-between; padding-block: 12px 6px; padding-inline: 20px 12px; }
.dialog > header h2 { min-width: 0; font-size: var(--large); overflow-wrap: anywhere; }
.dialog-body { display: flex; flex-direction: column; gap: 16px; padding: 6px 20px 20px; overflow-y: auto; }
.hero { display: flex; flex-direction: column; align-items: center; text-align: center; }
.hero h3 { margin-top: 10px; font-size: var(--large); }
.settings { display: flex; flex-direction: column; border-radius: 12px; background: var(--sunken); }
.settings .toggle { padding: 11px 14px; }
.settings .track { flex: none; }
.setting { display: flex; flex-wrap: wrap; align-items: center; justify-content: space-between; gap: 4px 8px; padding: 7px 14px; }
.setting span { flex: 1 0 12.5em; max-width: 100%; }
.setting select { flex: 1 1 11em; width: 0; background-color: var(--surface); text-overflow: ellipsis; }
.people-picker { display: flex; flex-direction: column; gap: 6px; min-width: 0; margin: 0; padding: 0; border: 0; }
.people-picker legend { padding: 0 0 6px; }
.people-picker .choices { max-height: 188px; overflow-y: auto; }
.toasts { position: absolute; z-index: 20; inset: 112px 16px auto; display: flex; justify-content: center; pointer-events: none; }
.toast { padding: 9px 16px; border-radius: 12px; background: var(--ink); color: var(--surface); font-size: var(--small); overflow-wrap: anywhere; box-shadow: var(--shadow); animation: rise 0.15s; }
@container pane (max-width: 480px) {
  .card { padding: 14px; }
  .scrim { align-items: end; padding: 24px 0 0; }
  .dialog { max-width: none; border-radius: 18px 18px 0 0; }
}

@keyframes spin { to { rotate: 1turn; } }
@keyframes rise { from { opacity: 0; translate: 0 8px; } }
@media (prefers-reduced-motion: reduce) {
  *, ::after { animation: none !important; transition: none !important; }
}
/* Smaller text makes iOS zoom the page on focus. */
@media (hover: none) {
  input, textarea, .search { font-size: max(16px, var(--text)); }
}
`;
