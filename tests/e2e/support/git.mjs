import { spawn } from 'node:child_process';
import http from 'node:http';
import path from 'node:path';

import { createTempDirectory } from './directories.mjs';
import { listenOnLoopback } from './ports.mjs';
import { runChecked, runProcess } from './process.mjs';

// Isolates git from the user's configuration and proxy.
const GIT_ENV = {
  GIT_CONFIG_GLOBAL: '/dev/null',
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_TERMINAL_PROMPT: '0',
  GIT_AUTHOR_NAME: 'Test',
  GIT_AUTHOR_EMAIL: 'test@example.com',
  GIT_COMMITTER_NAME: 'Test',
  GIT_COMMITTER_EMAIL: 'test@example.com',
  LC_ALL: 'C',
  no_proxy: '*',
};

/** Runs git in `cwd` and returns `{ code, stdout, stderr }`. */
export const runGit = (cwd, ...args) => runProcess('git', args, { cwd, env: GIT_ENV });

/** Like `runGit`, but asserts exit code 0 and returns the trimmed stdout. */
export const runGitChecked = (cwd, ...args) => runChecked('git', args, { cwd, env: GIT_ENV });

/** Runs `git http-backend` as a CGI program for one request. */
function runHttpBackend(root, request, response) {
  const [pathInfo, query = ''] = request.url.split('?');
  const env = {
    ...GIT_ENV,
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: root,
    GIT_HTTP_EXPORT_ALL: '1',
    REMOTE_USER: 'test',
    REQUEST_METHOD: request.method,
    PATH_INFO: decodeURIComponent(pathInfo),
    QUERY_STRING: query,
    CONTENT_TYPE: request.headers['content-type'],
    HTTP_CONTENT_ENCODING: request.headers['content-encoding'],
    GIT_PROTOCOL: request.headers['git-protocol'],
  };
  const backend = spawn('git', ['http-backend'], { env, stdio: ['pipe', 'pipe', 'ignore'] });
  request.pipe(backend.stdin).on('error', () => request.resume());
  request.on('error', () => backend.stdin.end());
  let head = Buffer.alloc(0);
  backend.stdout.on('data', function readHead(chunk) {
    head = Buffer.concat([head, chunk]);
    const end = head.indexOf('\r\n\r\n');
    if (end < 0) return;
    const { Status = '200', ...headers } = Object.fromEntries(head.toString('latin1', 0, end).split('\r\n').map((line) => line.split(': ')));
    response.writeHead(Number.parseInt(Status), headers).write(head.subarray(end + 4));
    backend.stdout.off('data', readHead).pipe(response);
  });
}

/**
 * Serves the bare repository acme/app.git, which has one commit on main. Returns the server's `url`, the repository's
 * `directory`, the received `requests`, and `getRef(name)`, which returns '' for a missing ref.
 */
export async function startGitServer(scope) {
  const root = createTempDirectory();
  const directory = path.join(root, 'acme/app.git');
  await runGitChecked(root, 'init', '--initial-branch=main', 'seed');
  await runGitChecked(path.join(root, 'seed'), 'commit', '--allow-empty', '-m', 'Initial commit');
  await runGitChecked(root, 'clone', '--bare', '-c', 'receive.advertisePushOptions=true', 'seed', directory);
  const requests = [];
  const server = http.createServer((request, response) => {
    requests.push({ method: request.method, url: request.url, headers: request.headers });
    runHttpBackend(root, request, response);
  });
  await listenOnLoopback(scope, server);
  const getRef = async (name) => (await runGit(directory, 'rev-parse', '--verify', '--quiet', name)).stdout.trim();
  return { url: `http://127.0.0.1:${server.address().port}`, directory, requests, getRef };
}
