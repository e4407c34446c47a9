// Agents that each try to exhaust one of the benchmark gateway's resources. They run in a worker thread, until
// it is terminated, so that their own CPU time does not count toward the latencies that are measured.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread, parentPort, workerData } from 'node:worker_threads';
import { gzipSync } from 'node:zlib';

import { sendRequest } from '../e2e/support/client.mjs';

const MIB = 1 << 20;

class Agent {
  constructor(key) {
    this.key = key;
  }

  sendCall(method, target, { headers, ...options } = {}) {
    const allHeaders = { 'holdpoint-requester': 'alice', 'content-type': 'application/json', ...headers };
    return sendRequest(workerData.agentsUrl, method, target, { key: this.key, headers: allHeaders, ...options });
  }

  /** Opens `count` connections that each send `line`, `headers` and `body`, and never read. */
  async openConnections(count, line, headers, body = '') {
    const head = [`${line} HTTP/1.1`, `Authorization: Bearer ${this.key}`, 'Holdpoint-Requester: alice', 'Content-Type: application/json', ...headers];
    for (let i = 0; i < count; i++) {
      const socket = net.connect(new URL(workerData.agentsUrl).port, '127.0.0.1').on('error', () => {});
      socket.write(`${head.join('\r\n')}\r\n\r\n`);
      socket.write(body);
      await once(socket.pause(), 'connect');
    }
  }

  /** Parks a call, approves it as its requester, and returns the approval's id once it is sent. */
  async sendApprovedCall(target, decision) {
    const { approvalId } = await this.sendCall('POST', target, { json: {} });
    const requestApproval = (method, json) => sendRequest(workerData.approversUrl, method, `/approvals/${approvalId}`, { key: workerData.keys.alice, json });
    const { grant } = (await requestApproval('GET')).json;
    assert.equal((await requestApproval('POST', { decision: 'approve', grant, ...decision })).status, 200);
    await this.sendCall('GET', `/_holdpoint/approvals/${approvalId}/result`, { headers: { prefer: 'wait=30' } });
    return approvalId;
  }

  /** Parks a call and withdraws it. */
  async parkAndWithdraw(options) {
    const { approvalId } = await this.sendCall('POST', `/shop/v1/refunds?n=${Math.random()}`, options);
    if (approvalId) await this.sendCall('DELETE', `/_holdpoint/approvals/${approvalId}`);
  }
}

/** Starts `concurrency` loops of `operation`, with `delayMs` after each call. */
function repeatForever(concurrency, delayMs, operation) {
  const runLoop = async () => {
    for (; ; await sleep(delayMs)) await operation().catch(() => {});
  };
  for (let i = 0; i < concurrency; i++) runLoop();
}

export const RUNAWAY_AGENTS = {
  async unreadResponses(agent) {
    await agent.openConnections(70, `GET /_holdpoint/approvals/${await agent.sendApprovedCall('/shop/files/export')}/result`, []);
  },
  async standingPermission(agent) {
    await agent.sendApprovedCall('/shop/v1/mail', { standing: { uses: 1_000_000, seconds: 3600, when: [] } });
    repeatForever(256, 2000, () => agent.sendCall('POST', '/shop/v1/mail', { json: { n: Math.random() } }));
  },
  declaredLengths: (agent) => agent.openConnections(2000, 'POST /shop/v1/search', ['Content-Length: 60000000'], '['),
  unfinishedUploads: (agent) => agent.openConnections(8, 'POST /shop/v1/search', [`Content-Length: ${64 * MIB}`], Buffer.alloc(64 * MIB - 100, ' ')),
  heldRepeats: (agent) => agent.openConnections(13_000, 'POST /shop/v1/refunds', ['Prefer: wait=3600', 'Content-Length: 2'], '{}'),
  compressedBodies(agent) {
    const body = gzipSync(`[${'0,'.repeat(31 * MIB)}0]`);
    repeatForever(6, 100, () => agent.parkAndWithdraw({ headers: { 'content-encoding': 'gzip' }, body }));
  },
  largeCalls(agent) {
    const body = Buffer.from(JSON.stringify('x'.repeat(8 * MIB)));
    repeatForever(2, 100, () => agent.parkAndWithdraw({ body }));
  },
  variedRequesters(agent) {
    repeatForever(4, 10, () => agent.sendCall('POST', '/shop/v1/refunds', { json: {}, headers: { 'holdpoint-requester': `user${Math.random()}` } }));
  },
};

if (!isMainThread) {
  for (const name of workerData.names) await RUNAWAY_AGENTS[name](new Agent(workerData.keys[name]));
  parentPort.postMessage('started');
}
