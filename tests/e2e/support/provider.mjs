import { createPrivateKey, generateKeyPairSync, randomUUID } from 'node:crypto';
import http from 'node:http';

import { decodeJwt, SignJWT } from 'jose';
import Provider, { errors } from 'oidc-provider';

import { listenOnLoopback } from './ports.mjs';

const TOKEN_EXCHANGE_GRANT = 'urn:ietf:params:oauth:grant-type:token-exchange';

/** The gateway's OAuth client credentials, for `auth: oauth2` and `auth: exchange`. */
export const gatewayClient = { id: 'gateway', secret: 'a secret: with/odd+characters%' };

/** Round-trips through PEM, because Node can deadlock when a newly generated KeyObject is exported as a JWK. */
export function generatePrivateKey(type, options) {
  const privateKeyEncoding = { type: 'pkcs8', format: 'pem' };
  return createPrivateKey(generateKeyPairSync(type, { ...options, privateKeyEncoding }).privateKey);
}

const generateSigningKey = () => ({ kid: randomUUID(), privateKey: generatePrivateKey('rsa', { modulusLength: 2048 }) });

const getResourceServerInfo = (audience) => ({ audience, scope: 'read write', accessTokenFormat: 'jwt' });

/** The npm package oidc-provider on loopback. */
class LoopbackProvider {
  /** Each request's path. */
  requests = [];
  /** The form parameters of each successful token request. */
  grants = [];
  /** While true, every request gets 503. */
  isDown = false;
  /** The lifetime of tokens from the token endpoint. */
  tokenSeconds = 600;
  /** Whether an exchanged token has an `act` claim. */
  includesActor = true;
  keys = [generateSigningKey()];

  constructor({ clients = [], accounts = {} }) {
    Object.assign(this, { clients, accounts });
  }

  async start(scope) {
    const server = http.createServer((req, res) => {
      this.requests.push(req.url.split('?')[0]);
      if (this.isDown) res.writeHead(503).end();
      else this.handleRequest(req, res);
    });
    this.issuer = `http://127.0.0.1:${(await listenOnLoopback(scope, server)).port}`;
    this.jwksUrl = `${this.issuer}/jwks`;
    this.tokenUrl = `${this.issuer}/token`;
    this.#buildProvider();
    return this;
  }

  #buildProvider() {
    const serviceClient = {
      client_id: gatewayClient.id,
      client_secret: gatewayClient.secret,
      grant_types: ['client_credentials', TOKEN_EXCHANGE_GRANT],
      response_types: [],
      redirect_uris: [],
    };
    const getTokenLifetime = (ctx, token) => token.seconds ?? this.tokenSeconds;
    this.provider = new Provider(this.issuer, {
      clients: [serviceClient, ...this.clients],
      jwks: { keys: this.keys.map((k) => ({ ...k.privateKey.export({ format: 'jwk' }), kid: k.kid })) },
      cookies: { keys: ['only for tests'] },
      claims: { openid: ['sub', 'roles', 'tenant'], profile: ['name', 'email'] },
      conformIdTokenClaims: false,
      findAccount: (ctx, sub) => ({ accountId: sub, claims: () => ({ ...this.accounts[sub], sub }) }),
      extraTokenClaims: (ctx, token) => token.extra,
      ttl: { AccessToken: getTokenLifetime, ClientCredentials: getTokenLifetime, IdToken: 600, Interaction: 600, Session: 600, Grant: 600 },
      features: {
        clientCredentials: { enabled: true },
        resourceIndicators: { getResourceServerInfo: (ctx, resource) => getResourceServerInfo(resource) },
      },
    });
    const parameters = ['subject_token', 'subject_token_type', 'audience', 'scope', 'resource'];
    this.provider.registerGrantType(TOKEN_EXCHANGE_GRANT, (ctx) => this.#exchangeToken(ctx), parameters);
    this.provider.on('grant.success', (ctx) => this.grants.push({ ...ctx.oidc.body }));
    this.handleRequest = this.provider.callback();
  }

  async #exchangeToken(ctx) {
    const { subject_token: subjectToken, audience } = ctx.oidc.params;
    const { sub, exp, act, tenant } = decodeJwt(subjectToken);
    if (exp <= Date.now() / 1000) throw new errors.InvalidGrant('the subject token has expired');
    const actor = this.includesActor ? { act: act ?? { sub: gatewayClient.id } } : {};
    ctx.body = {
      access_token: await this.issueToken({ sub, aud: audience, seconds: this.tokenSeconds, tenant, ...actor }),
      issued_token_type: 'urn:ietf:params:oauth:token-type:access_token',
      token_type: 'Bearer',
      expires_in: this.tokenSeconds,
    };
  }

  /** Issues an access token with the provider's own signer. `extra` fields become claims. */
  async issueToken({ sub, aud, seconds = 600, ...extra }) {
    const client = await this.provider.Client.find(gatewayClient.id);
    const token = new this.provider.AccessToken({ accountId: sub, client });
    const resourceServer = new this.provider.ResourceServer(aud, getResourceServerInfo(aud));
    return Object.assign(token, { resourceServer, seconds, extra }).save();
  }

  /** Signs any claims with the current key, for tokens that the provider would not issue. */
  signToken(claims, header) {
    const [{ kid, privateKey }] = this.keys;
    const defaults = { iss: this.issuer, exp: Math.floor(Date.now() / 1000) + 600 };
    const jwt = new SignJWT({ ...defaults, ...claims });
    return jwt.setProtectedHeader({ alg: 'RS256', kid, ...header }).sign(privateKey);
  }

  /** Adds a new signing key. Without `keepOld`, removes the previous keys from the JWKS. */
  rotateKey({ keepOld = true } = {}) {
    this.keys = [generateSigningKey(), ...(keepOld ? this.keys : [])];
    this.#buildProvider();
  }
}

/**
 * Options: `clients` (oidc-provider's client metadata, for the code flow) and `accounts` (claims
 * by login name, such as `{ bob: { roles: ['ops'] } }`). Its login page takes any password.
 */
export function startProvider(scope, options = {}) {
  return new LoopbackProvider(options).start(scope);
}
