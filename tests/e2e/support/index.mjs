// Helpers for end-to-end tests. A function that starts a resource takes a scope first: the test context `t`, or
// `{ after }` from node:test for a whole file. The resource is stopped when the scope ends.
export { createCertificates } from './certificates.mjs';
export { openRawSocket, sendRawRequest, sendRequest } from './client.mjs';
export { copyExample, createTempDirectory } from './directories.mjs';
export { prepareGateway, startGateway } from './gateway.mjs';
export { listenOnLoopback, reservePort } from './ports.mjs';
export { binaryPath, isSanitized, repositoryRoot, runChecked, runHoldpoint, runProcess, startProcess } from './process.mjs';
export { startUpstream } from './upstream.mjs';
export { runInScope } from './scope.mjs';
export { waitUntil } from './wait.mjs';
