import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

import { createTempDirectory } from './directories.mjs';

/**
 * Creates a temporary CA and a server certificate. Returns PEM text as `ca`, `cert` and `key`, and paths as `caFile`,
 * `certFile` and `keyFile`.
 */
export function createCertificates(subjectAltNames = 'DNS:localhost,IP:127.0.0.1') {
  const directory = createTempDirectory();
  const issueCertificate = (options) => {
    const commonOptions = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2';
    execFileSync('openssl', `${commonOptions} ${options}`.split(' '), { cwd: directory, stdio: 'pipe' });
  };
  issueCertificate(`-subj /CN=${path.basename(directory)} -keyout ca.key -out ca.pem`);
  issueCertificate(
    '-subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key ' +
      `-addext basicConstraints=CA:FALSE -addext subjectAltName=${subjectAltNames}`,
  );
  const certificates = {};
  for (const name of ['ca', 'cert', 'key']) {
    certificates[`${name}File`] = path.join(directory, `${name}.pem`);
    certificates[name] = fs.readFileSync(certificates[`${name}File`], 'utf8');
  }
  return certificates;
}
