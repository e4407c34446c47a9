// Apollo Client and Apollo Server on either side of the gateway.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { test } from 'node:test';

import { ApolloClient, gql, HttpLink, InMemoryCache } from '@apollo/client';
import { PersistedQueryLink } from '@apollo/client/link/persisted-queries';
import { ApolloServer, HeaderMap } from '@apollo/server';
import { ApolloServerPluginSchemaReportingDisabled, ApolloServerPluginUsageReportingDisabled } from '@apollo/server/plugin/disabled';

import { testClient } from './clients/contract.mjs';
import { startGateway, startUpstream } from './support/index.mjs';

const sha256 = (text) => createHash('sha256').update(text).digest('hex');

async function startGraphql(t) {
  const deletedTitles = [];
  const server = new ApolloServer({
    typeDefs: 'type Query { note(title: String!): String } type Mutation { deleteNote(title: String!): String }',
    resolvers: { Query: { note: (_, { title }) => title }, Mutation: { deleteNote: (_, { title }) => (deletedTitles.push(title), title) } },
    plugins: [ApolloServerPluginUsageReportingDisabled(), ApolloServerPluginSchemaReportingDisabled()],
    stopOnTerminationSignals: false,
  });
  await server.start();
  t.after(() => server.stop());
  const upstream = await startUpstream(t, async ({ method, url, headers, text }) => {
    const search = new URL(url, upstream.url).search;
    const httpGraphQLRequest = { method, search, headers: new HeaderMap(Object.entries(headers)), body: text ? JSON.parse(text) : undefined };
    const response = await server.executeHTTPGraphQLRequest({ httpGraphQLRequest, context: () => ({}) });
    return { status: response.status, headers: Object.fromEntries(response.headers), body: response.body.string };
  });
  const approval = { required_for: { operations: [{ graphql: { type: 'mutation' } }] }, approvers: ['requester'] };
  const notes = { base_url: upstream.url, auth: 'none', protocol: 'graphql', allowed_methods: ['GET', 'POST'], approval };
  return { gateway: await startGateway(t, { policy: { apis: { notes } } }), upstream, deletedTitles };
}

const linkBuilders = {
  'Apollo Client': (link) => link,
  'Apollo Client with persisted queries': (link) => new PersistedQueryLink({ sha256 }).concat(link),
  'Apollo Client with persisted queries over GET': (link) => new PersistedQueryLink({ sha256, useGETForHashedQueries: true }).concat(link),
};
const NOTE_QUERY = gql(`"Reads one note." query Note("Its title." $title: String!) { note(title: $title) }`);
const DELETE_MUTATION = gql(`"""Deletes a note.""" mutation Delete($title: String!) { deleteNote(title: $title) }`);

for (const [name, buildLink] of Object.entries(linkBuilders)) {
  const setUp = async (t) => {
    const { gateway, deletedTitles } = await startGraphql(t);
    const link = buildLink(new HttpLink({ uri: `${gateway.agentsUrl}/notes`, headers: { authorization: `Bearer ${gateway.keys.agent}` } }));
    const client = new ApolloClient({ link, cache: new InMemoryCache(), devtools: { enabled: false } });
    return {
      gateway,
      sendAllowed: async () => (await client.query({ query: NOTE_QUERY, variables: { title: 'read' } })).data.note,
      sendGated: async (title) => (await client.mutate({ mutation: DELETE_MUTATION, variables: { title } })).data.deleteNote,
      countSent: (title) => deletedTitles.filter((deletedTitle) => deletedTitle === title).length,
    };
  };
  testClient(name, setUp);
}

test('a persisted query is never sent without its own document', async (t) => {
  const { gateway, upstream } = await startGraphql(t);
  const extensions = { persistedQuery: { version: 1, sha256Hash: sha256('mutation { deleteNote(title: "a") }') } };
  const hashOnly = await gateway.sendCall('POST', '/notes', { json: { extensions } });
  assert.deepEqual([hashOnly.status, hashOnly.json.errors[0].message], [200, 'PersistedQueryNotFound']);
  const query = '{ note(title: "a") }';
  for (const response of [
    await gateway.sendCall('POST', '/notes', { json: { query, extensions } }),
    await gateway.sendCall('GET', `/notes?${new URLSearchParams({ query, extensions: JSON.stringify(extensions) })}`),
  ]) {
    assert.match(response.json.message, /sha256Hash is not the SHA-256/);
  }
  assert.equal(upstream.calls.length, 0);
});
