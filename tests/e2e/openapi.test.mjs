import assert from 'node:assert/strict';
import { test } from 'node:test';

import Ajv from 'ajv/dist/2020.js';
import addFormats from 'ajv-formats';
import { parse } from 'yaml';

import { startMultiRuleShop } from './support/multi-rule-shop.mjs';

const METHODS = ['get', 'post', 'put', 'patch', 'delete'];

test("every route's responses match the served OpenAPI description", async (t) => {
  const gateway = await startMultiRuleShop(t);
  const description = parse((await gateway.requestApi('GET', '/openapi.yaml')).text);
  const { paths, components } = description;
  const ajv = addFormats(new Ajv({ strict: false }));
  const assertMatchesSchema = (schema, value) =>
    assert.ok(ajv.validate({ ...schema, components }, value), `${ajv.errorsText()} in ${JSON.stringify(value)}`);
  const untestedOperations = new Set(Object.values(paths).flatMap((item) => METHODS.flatMap((method) => item[method] ?? [])));

  async function checkOperation(method, path, status, { id, query = {}, ...options } = {}) {
    const operation = paths[path][method];
    const parameterNames = (operation.parameters ?? []).map(({ name }) => name);
    for (const name of Object.keys(query)) assert.ok(parameterNames.includes(name), name);
    const target = `${path.replace(/\{(id|name)\}/, id)}?${new URLSearchParams(query)}`;
    const actual = await gateway.requestApi(method.toUpperCase(), target, { key: gateway.keys.alice, ...options });
    assert.equal(actual.status ?? actual.statusCode, status, actual.text);
    const responseSpec = operation.responses[status] ?? operation.responses.default;
    const { content } = responseSpec.$ref ? components.responses.Problem : responseSpec;
    const { schema } = content[actual.headers['content-type']] ?? content['*/*'];
    if (options.stream) actual.destroy();
    else assertMatchesSchema(schema, actual.json);
    if (status < 300) {
      if (options.json) assertMatchesSchema(operation.requestBody.content['application/json'].schema, options.json);
      untestedOperations.delete(operation);
    }
    return options.stream || actual.json;
  }

  const headers = { 'holdpoint-run': 'r1', 'holdpoint-reason': 'why', 'holdpoint-tool': 'label' };
  const id = await gateway.parkCall('POST', '/shop/labels?x=1', { json: { name: 'a' }, headers });
  const criteria = {
    status: 'pending,sent', api: 'shop', run: 'r1', id_prefix: id.slice(0, 4), q: 'labels',
    agent: 'support-bot', requester: 'alice', decided_by: '', decision: 'undecided', decidable: true, since: '7d', until: '2999-01-01',
  };
  const filters = { ...criteria, limit: 5, cursor: '', content: true };
  assert.deepEqual(
    Object.keys(filters),
    paths['/approvals'].get.parameters.map(({ name }) => name),
  );
  assert.equal((await checkOperation('get', '/approvals', 200, { query: filters })).approvals.length, 1);
  await checkOperation('get', '/approvals', 200, { query: { content: false } });
  assert.equal((await checkOperation('get', '/approvals/statistics', 200, { query: { ...criteria, buckets: 2 } })).total, 1);
  await checkOperation('get', '/approvals', 401, { key: undefined });
  await checkOperation('get', '/approvals/events', 200, { stream: true });
  await checkOperation('get', '/sandbox', 200, { key: gateway.keys.agent });
  await checkOperation('get', '/sandbox', 403);
  await checkOperation('get', '/budgets', 200);
  await checkOperation('get', '/approvals/{id}/result', 403, { id, key: gateway.keys.agent });

  const { grant, digest } = await checkOperation('get', '/approvals/{id}', 200, { id });
  const json = { decision: 'approve', grant, digest, comment: 'fine', standing: { uses: 2, seconds: 60 } };
  await checkOperation('post', '/approvals/{id}', 200, { id, json });
  await checkOperation('post', '/approvals/{id}', 409, { id, json });
  await checkOperation('get', '/approvals/{id}/result', 201, { id, key: gateway.keys.agent, headers: { prefer: 'wait=10' } });
  await checkOperation('get', '/approvals/{id}/timeline', 200, { id });
  const [standing] = (await checkOperation('get', '/approvals/standing', 200)).standing;
  await checkOperation('delete', '/approvals/standing/{id}', 200, { id: standing.standing_id });

  await checkOperation('delete', '/approvals/{id}', 200, { id: await gateway.parkCall('DELETE', '/shop/orders/1') });
  await gateway.parkCall('DELETE', '/shop/orders/2', { headers });
  assert.equal((await checkOperation('delete', '/approvals', 200, { query: { run: 'r1' } })).withdrawn.length, 1);

  const unknownId = await gateway.parkCall('POST', '/shop/lost', { json: {} });
  await gateway.approve(unknownId);
  await gateway.waitForStatus(unknownId, 'unknown');
  await checkOperation('post', '/approvals/{id}/resolution', 200, { id: unknownId, json: { outcome: 'sent', comment: 'seen' } });
  gateway.writeConfig({ admin_roles: ['ops'] });
  await gateway.reload();
  const asAdmin = { id: 'billing-bot', key: gateway.keys.bob };
  await checkOperation('put', '/agents/{name}/freeze', 200, { ...asAdmin, query: { force: true } });
  await checkOperation('get', '/agents', 200, asAdmin);
  await checkOperation('delete', '/agents/{name}/freeze', 200, asAdmin);
  assert.deepEqual([...untestedOperations], []);

  // Each path allows only its documented methods.
  for (const [path, item] of Object.entries(paths)) {
    const {
      status,
      headers: { allow },
    } = await gateway.requestApi('PATCH', path.replace(/\{(id|name)\}/, id), { key: gateway.keys.alice });
    assert.deepEqual([status, allow.toLowerCase()], [405, METHODS.filter((method) => item[method]).join(', ')]);
  }
});
