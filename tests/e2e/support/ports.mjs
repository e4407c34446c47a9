import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';

function tryListen(...address) {
  return new Promise((resolve) => {
    const server = net.createServer().once('error', () => resolve(null));
    server.listen(...address, () => resolve(server));
  });
}

/**
 * Reserves a port across gateway restarts. It is below the ephemeral range, and an abstract socket named after it
 * locks it against other test processes until this process exits.
 */
export async function reservePort() {
  for (;;) {
    const port = randomInt(12_000, 32_000);
    const lock = await tryListen(`\0holdpoint-test-port-${port}`);
    lock?.unref();
    const probe = lock && (await tryListen(port, '127.0.0.1'));
    if (!probe) continue;
    await once(probe.close(), 'close');
    return port;
  }
}

/** Binds a net, http or https server to loopback. `close` also destroys its open connections. */
export async function listenOnLoopback(scope, server, port = 0) {
  const sockets = new Set();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.on('close', () => sockets.delete(socket));
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const close = () =>
    new Promise((resolve) => {
      server.close(() => resolve());
      for (const socket of sockets) socket.destroy();
    });
  scope.after(close);
  return { port: server.address().port, close };
}
