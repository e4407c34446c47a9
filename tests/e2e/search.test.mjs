import assert from 'node:assert/strict';
import fs from 'node:fs';
import { after, describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { startUpstream, waitUntil } from './support/index.mjs';
import { startPostgres } from './support/postgres.mjs';
import { buildShopPolicy, startShop } from './support/shop.mjs';

const postgresServer = await startPostgres({ after });
const buildPolicy = (rule) =>
  buildShopPolicy({ redact: ['pin'], rule: { approvers: ['requester', 'role:ops'], summary: '{body.title}', ...rule } });

/** Parses CSV in which every cell after the header is quoted, and returns one object for each row. */
function parseCsv(text) {
  assert.ok(text.startsWith('\uFEFF') && text.endsWith('\r\n'), text);
  const [header, ...lines] = text.slice(1, -2).split('\r\n');
  const names = header.split(',');
  return lines.map((line) => {
    const cells = [...line.matchAll(/"((?:[^"]|"")*)"(?:,|$)/g)].map((match) => match[1].replaceAll('""', '"'));
    assert.equal(cells.length, names.length, line);
    return Object.fromEntries(names.map((name, index) => [name, cells[index]]));
  });
}

for (const [name, postgres] of [['SQLite'], ['PostgreSQL', postgresServer]]) {
  async function startSearchShop(t, options) {
    const ledger = await postgres?.createLedger();
    const { gateway, upstream } = await startShop(t, { policy: buildPolicy(), ledger, ...options });
    const findIds = async (query, key = gateway.keys.auditor) =>
      (await gateway.listApprovals(key, new URLSearchParams(query).toString())).map((approval) => approval.approval_id);
    const runChecked = async (...args) => {
      const { code, stdout, stderr } = await gateway.runCli(args, { key: gateway.keys.auditor });
      assert.equal(code, 0, stderr);
      return stdout;
    };
    const exportEvents = async (...args) =>
      (await runChecked('ledger', 'export', ...args))
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    return { gateway, upstream, ledger, findIds, runChecked, exportEvents };
  }

  describe(name, () => {
    test('q matches the visible text in any letter case, also after a restart', async (t) => {
      const { gateway, findIds } = await startSearchShop(t);
      const json = { title: 'Refund to ZOË', items: [{ street: 'Große Straße', city: 'ΑΘΉΝΑΣ' }], pin: 'hidden8812', note: 'a\\b' };
      const id = await gateway.parkCall('POST', '/shop/caf%C3%A9?coupon=SPRING', { json });
      const largeId = await gateway.parkOrder({ title: 'Bulk', rows: [...Array(8000).keys()].map((n) => `SKU-${n}-x`) });
      await gateway.reject(largeId, gateway.keys.bob, { comment: 'Duplicate import' });
      const checkQueries = async () => {
        for (const q of ['zoë', 'ZOE\u0308', 'STRASSE', 'αθήνας', 'CAFÉ', 'spring', 'a\\b', 'zoë refund', '"refund to"', id.slice(0, 8)]) {
          assert.deepEqual(await findIds({ q }), [id], q);
        }
        for (const q of ['sku-7999-X', 'bulk sku-12-x', 'duplicate']) assert.deepEqual(await findIds({ q }), [largeId], q);
        for (const q of ['hidden8812', '"to refund"', 'zoë bulk', 'body_kind', 'z.*']) assert.deepEqual(await findIds({ q }), [], q);
        assert.deepEqual(await findIds({ q: 'shop' }), [largeId, id]);
      };
      await checkQueries();
      await gateway.restart();
      await checkQueries();
      assert.equal((await gateway.listApprovals(gateway.keys.alice, 'q=spring'))[0].body.title, json.title);
      for (const entry of fs.readdirSync(gateway.directory, { recursive: true, withFileTypes: true })) {
        if (entry.isFile()) assert.doesNotMatch(fs.readFileSync(`${entry.parentPath}/${entry.name}`, 'latin1'), /sku-7999/i);
      }
    });

    test('a reader matches neither approvals nor looked-up values that it may not see', async (t) => {
      const upstream = await startUpstream(t, () => ({ json: { name: 'Jenny Rosen' } }));
      const lookups = { customer: { path: '/customers/{body.customer}', show: ['name'] } };
      const policy = buildPolicy({ approvers: ['role:ops'], lookups, summary: 'Pay {lookup.customer.name}' });
      const keys = { sibling: { agent: 'sibling-bot', acts_for: 'alice' }, foreign: { person: 'erin', tenant: 'acme', roles: ['audit'] } };
      const { gateway, findIds, exportEvents } = await startSearchShop(t, { policy, upstream, keys });
      const id = await gateway.parkOrder({ customer: 'cus_42' });
      const expectedReaders = { cus_42: ['agent', 'alice', 'bob', 'auditor'], rosen: ['bob', 'auditor'] };
      for (const [q, readers] of Object.entries(expectedReaders)) {
        for (const reader of ['agent', 'otherAgent', 'sibling', 'alice', 'bob', 'dave', 'auditor', 'foreign']) {
          const key = gateway.keys[reader];
          const expected = readers.includes(reader) ? [id] : [];
          assert.deepEqual(await findIds({ q }, key), expected, `${reader}: ${q}`);
          assert.equal((await gateway.requestApi('GET', `/approvals/statistics?q=${q}`, { key })).json.total, expected.length);
        }
      }
      assert.equal((await exportEvents('--approval', id))[0].summary, 'Pay (hidden)');
    });

    test('filters combine, and statistics cover all their matches', async (t) => {
      const { gateway, findIds } = await startSearchShop(t);
      const sent = await gateway.completeOrder({ title: 'Refund 1' });
      const rejected = await gateway.parkOrder({ title: 'Refund 2' });
      await sleep(20);
      await gateway.reject(rejected, gateway.keys.carol);
      const pending = await gateway.parkOrder({ title: 'Order 3' }, { key: gateway.keys.otherAgent });
      const { created_at: pendingAt } = await gateway.getApproval(pending, gateway.keys.auditor);
      const cases = [
        [{ agent: 'Billing-Bot' }, [pending]],
        [{ requester: 'alice' }, [rejected, sent]],
        [{ decided_by: 'carol' }, [rejected]],
        [{ decision: 'approved' }, [sent]],
        [{ q: 'refund', status: 'rejected,pending' }, [rejected]],
        [{ since: pendingAt }, [pending]],
        [{ until: pendingAt, since: '7d' }, [rejected, sent]],
        [{ until: '1h' }, []],
        [{ decidable: 'true' }, []],
      ];
      for (const [query, expected] of cases) assert.deepEqual(await findIds(query), expected, JSON.stringify(query));
      assert.deepEqual(await findIds({ decidable: 'true' }, gateway.keys.carol), [pending]);

      const request = (target) => gateway.requestApi('GET', target, { key: gateway.keys.auditor });
      const waits = (await gateway.listApprovals(gateway.keys.alice)).map((a) => Date.parse(a.decisions[0].at) - Date.parse(a.created_at));
      const { json } = await request('/approvals/statistics?since=7d&buckets=7');
      assert.partialDeepStrictEqual(json, { total: 3, approved: 1, rejected: 1, undecided: 1, expired: 0 });
      assert.equal(json.median_wait_ms, Math.floor((waits[0] + waits[1]) / 2));
      assert.deepEqual(
        json.buckets.map((bucket) => bucket.total),
        [0, 0, 0, 0, 0, 0, 3],
      );
      assert.partialDeepStrictEqual((await request('/approvals/statistics?q=absent')).json, { total: 0, median_wait_ms: null });
      for (const query of ['since=yesterday', 'since=1h&until=7d', 'decision=yes', `q=${'a+'.repeat(17)}`, 'buckets=0']) {
        for (const path of ['/approvals', '/approvals/statistics']) assert.equal((await request(`${path}?${query}`)).status, 400, query);
      }
    });

    test('list --csv prints every page, and its cells stay text', async (t) => {
      const { gateway, runChecked } = await startSearchShop(t);
      const titles = ['=1+1', ' @SUM(A1)', '＝2', '-3', '007', 'a;=4', 'say "hi", Zoë'];
      const expectedCells = ["'=1+1", "' @SUM(A1)", "'＝2", "'-3", "'007", "a;'=4", 'say "hi", Zoë'];
      for (const title of titles) await gateway.parkOrder({ title, kind: 'special' });
      for (let batch = 0; batch < 10; batch++) {
        await Promise.all([...Array(21).keys()].map((n) => gateway.parkOrder({ title: `Bulk ${batch} ${n}` })));
      }
      await gateway.restart();
      const rows = parseCsv(await runChecked('approvals', 'list', '--since', '7d', '--csv'));
      assert.equal(new Set(rows.map((row) => row.approval_id)).size, 217);
      assert.equal(rows.length, 217);
      const getSummaries = (items) => items.map((item) => item.summary);
      assert.deepEqual(getSummaries(rows.slice(210).reverse()), expectedCells);
      const events = parseCsv(await runChecked('ledger', 'export', '--type', 'parked', '--csv'));
      assert.deepEqual(getSummaries(events.slice(0, 7)), expectedCells);
      assert.match(await runChecked('approvals', 'list', '--search', 'SPECIAL', '--limit', '1'), /DECIDED BY[^]*hi[^]*There are more/);
      const { code, stderr } = await gateway.runCli(['approvals', 'list', '--agent', 'suport-bot'], { key: gateway.keys.auditor });
      assert.deepEqual([code, stderr], [1, 'holdpoint: no approval that you may see matches --agent "suport-bot"\n']);
    });

    test('export answers who approved and what an agent did, and refuses unknown names', async (t) => {
      const { gateway, runChecked, exportEvents } = await startSearchShop(t);
      const id = await gateway.parkOrder({ title: 'Refund $5' });
      await gateway.approve(id, gateway.keys.carol, { comment: 'ok\n\u001b[2J' });
      await gateway.waitForStatus(id, 'sent');
      await gateway.completeOrder({ title: 'Cancel order' });
      const otherId = await gateway.parkOrder({ title: 'Refund $6' }, { key: gateway.keys.otherAgent });
      const rows = parseCsv(await runChecked('ledger', 'export', '--type', 'approved', '--search', 'REFUND', '--since', '7d', '--csv'));
      assert.equal(rows.length, 1);
      assert.partialDeepStrictEqual(rows[0], { who: 'carol', summary: 'Refund $5', agent: 'support-bot', comment: 'ok\\n\\u{1B}[2J' });
      const exportPairs = async (...args) => (await exportEvents(...args)).map((event) => [event.subject, event.type]);
      assert.deepEqual(await exportPairs('--agent', 'billing-bot'), [[otherId, 'parked']]);
      assert.deepEqual(await exportPairs('--decided-by', 'carol'), [[id, 'approved']]);
      assert.deepEqual(
        await exportPairs('--approval', id.slice(0, 8)),
        ['parked', 'approved', 'sending', 'sent'].map((type) => [id, type]),
      );
      assert.deepEqual(await exportPairs('--agent', 'chat-agent', '--type', 'unknown', '--api', 'shop'), []);
      const errors = [
        [['--api', 'shpo'], /the API "shpo".*shop/],
        [['--agent', 'support-bot', '--agent', 'suport-bot'], /did you mean "support-bot"/],
        [['--requester', 'alise'], /the requester "alise"/],
        [['--decided-by', 'karol'], /the person "karol"/],
        [['--tenant', 'acme'], /the tenant "acme"/],
        [['--approval', 'z'.repeat(8)], /no approval has an id that begins with/],
        [['--approval', id.slice(0, 4)], /at least 8 characters/],
      ];
      for (const [args, expected] of errors) {
        const { code, stdout, stderr } = await gateway.runCli(['ledger', 'export', ...args]);
        assert.deepEqual([code, stdout], [1, ''], stderr);
        assert.match(stderr, expected);
      }
    });

    test('a call under a standing permission is attributed to the granter', async (t) => {
      const { gateway, findIds, runChecked } = await startSearchShop(t, { policy: buildPolicy({ standing: { max_uses: 5, max_s: 600 } }) });
      const grantingId = await gateway.parkOrder({ title: 'Refund 1' });
      await gateway.approve(grantingId, gateway.keys.carol, { standing: { uses: 5, seconds: 600, when: [] } });
      const { status, approvalId } = await gateway.holdOrder({ title: 'Refund 2' });
      assert.equal(status, 200);
      const rows = parseCsv(await runChecked('ledger', 'export', '--decided-by', 'carol', '--csv'));
      assert.deepEqual(
        rows.map(({ type, subject, who, requester }) => [type, subject, who, requester]),
        [
          ['approved', grantingId, 'carol', 'alice'],
          ['standing_used', approvalId, 'carol', 'alice'],
        ],
      );
      assert.deepEqual(await findIds({ decided_by: 'carol' }), [approvalId, grantingId]);
    });

    test('an erased approval leaves neither matches nor a summary, and its links are unchanged', async (t) => {
      const { gateway, findIds, exportEvents } = await startSearchShop(t);
      const id = await gateway.parkOrder({ title: 'Refund Zoë' });
      await gateway.reject(id);
      assert.deepEqual(await findIds({ q: 'zoë' }), [id]);
      const [before] = await exportEvents('--approval', id);
      gateway.writeConfig({ retention: { payloads_s: 1, views_s: 1 } });
      await gateway.reload();
      const erasedId = await gateway.parkOrder({ title: 'Refund Chloé' });
      assert.deepEqual(await findIds({ q: 'chloé' }), [erasedId]);
      await gateway.requestApi('DELETE', `/approvals/${erasedId}`, { key: gateway.keys.agent });
      await waitUntil(async () => (await findIds({ q: 'chloé' })).length === 0, 'the erasure');
      const [parked] = await exportEvents('--approval', erasedId.slice(0, 8), '--agent', 'support-bot');
      assert.partialDeepStrictEqual(parked, { type: 'parked', summary: null, agent: 'support-bot', requester: 'alice' });
      assert.equal((await exportEvents('--approval', id))[0].link, before.link);
    });

    test('changes of keys and roles are recorded, also those made while stopped', async (t) => {
      const { gateway, runChecked, exportEvents } = await startSearchShop(t);
      const exportChanges = () => exportEvents(...['key_added', 'key_removed', 'key_changed', 'roles_changed'].flatMap((type) => ['--type', type]));
      const waitForChanges = (count) => waitUntil(async () => (await exportChanges()).length === count, `${count} events`);
      const keys = gateway.config.keys.filter((key) => key.agent !== 'billing-bot');
      keys.find((key) => key.person === 'dave').roles = ['ops'];
      gateway.writeConfig({ keys });
      await gateway.reload();
      await waitForChanges(2);
      await gateway.stop();
      keys.find((key) => key.agent === 'support-bot').acts_for = '*';
      gateway.writeConfig({ keys: [...keys, { person: 'mallory', sha256: 'ab'.repeat(32) }] });
      await gateway.start();
      await waitForChanges(4);
      const details = Object.fromEntries((await exportChanges()).map((event) => [event.type, event.detail]));
      assert.partialDeepStrictEqual(details, {
        key_removed: { agent: 'billing-bot' },
        roles_changed: { person: 'dave', roles: ['ops'], previous_roles: ['finance'] },
        key_changed: { agent: 'support-bot', acts_for: '*', previous: { acts_for: 'alice' } },
        key_added: { person: 'mallory', sha256_prefix: 'abababab' },
      });
      assert.equal((await exportEvents('--agent', 'billing-bot'))[0].type, 'key_removed');
      assert.match(await runChecked('ledger', 'verify'), /intact/);
    });

    if (!postgres) return;
    test('a replica finds what another one parks and decides', async (t) => {
      const { gateway, upstream, ledger, findIds } = await startSearchShop(t);
      const { gateway: replica } = await startShop(t, { policy: buildPolicy(), upstream, ledger });
      assert.deepEqual(await findIds({ q: 'remote' }), []);
      const id = await replica.parkOrder({ title: 'Remote' });
      await waitUntil(async () => (await findIds({ q: 'remote' }))[0] === id, 'the parked call');
      await replica.reject(id, gateway.keys.bob);
      await waitUntil(async () => (await findIds({ decided_by: 'bob' }))[0] === id, 'the decision');
    });
  });
}
