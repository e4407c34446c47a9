import fs from 'node:fs';
import path from 'node:path';

import YAML from 'yaml';

import { repositoryRoot } from './process.mjs';

const presetDirectory = path.join(repositoryRoot, 'examples/presets');

export const presetNames = fs.readdirSync(presetDirectory).flatMap((name) => name.match(/^(\w+)\.yaml$/)?.[1] ?? []);
export const getPresetPath = (name) => path.join(presetDirectory, `${name}.yaml`);

/** Returns a preset as an object. `baseUrl` replaces every API's base URL: a URL, or URLs by API name. */
export function loadPreset(name, baseUrl) {
  const policy = YAML.parse(fs.readFileSync(getPresetPath(name), 'utf8'));
  for (const [apiName, api] of Object.entries(baseUrl ? policy.apis : {})) {
    delete api.base_url_env;
    api.base_url = typeof baseUrl === 'string' ? baseUrl : baseUrl[apiName];
    if (!api.base_url) throw new Error(`baseUrl has no entry for ${apiName}`);
  }
  return policy;
}
