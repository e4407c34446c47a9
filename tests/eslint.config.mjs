// Patterns are relative to the project's root: run `eslint -c tests/eslint.config.mjs` there.
import js from '@eslint/js';
import globals from 'globals';

const inbox = 'gateway/inbox/web/*.js';

export default [
  { ignores: ['build*/'] },
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error' } },
  { ignores: [inbox], languageOptions: { globals: globals.node } },
  // These tests also hold functions that run in the browser.
  { files: ['tests/e2e/inbox*.mjs'], languageOptions: { globals: globals.browser } },
  {
    files: [inbox],
    languageOptions: { globals: globals.browser },
    rules: {
      'no-restricted-properties': [
        'error',
        ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => ({
          property,
          message: 'An agent’s text must stay text: build elements with createElement().',
        })),
      ],
    },
  },
];
