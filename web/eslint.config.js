import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['sdk/types/'] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: 'error',
      'no-var': 'error',
      'prefer-const': 'error',
      'no-eval': 'error',
      // What users write must stay text.
      'no-restricted-properties': [
        'error',
        { property: 'innerHTML' },
        { property: 'outerHTML' },
        { property: 'insertAdjacentHTML' },
        // React Native lacks it: see sdk/src/abort.js.
        { property: 'throwIfAborted' },
      ],
    },
  },
  { files: ['sdk/**'], languageOptions: { globals: globals['shared-node-browser'] } },
  { files: ['sdk/src/ui/**', 'demo/**', 'console/**'], languageOptions: { globals: globals.browser } },
  { files: ['test/**'], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
