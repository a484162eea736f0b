import { iconButton } from '../../sdk/src/ui/controls.js';

const STORAGE = 'imserver-demo theme';
const root = document.documentElement;
root.dataset.theme = localStorage.getItem(STORAGE) ?? '';

export function themeButton() {
  return iconButton('theme', 'Switch between light and dark', () => {
    const dark = root.dataset.theme ? root.dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
    root.dataset.theme = dark ? 'light' : 'dark';
    localStorage.setItem(STORAGE, root.dataset.theme);
  });
}
