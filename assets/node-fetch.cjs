// Sends Node's `fetch` through the sandbox's proxy, in versions that cannot do so themselves.
// Every Node process loads this, so it does nothing more until the first fetch.
"use strict";

/** @typedef {import("node:net").Socket} Socket */
/** @typedef {{hostname: string, port: string, protocol: string}} Target */
/** @typedef {{dispatch(options: {origin: string | URL}, handler: unknown): boolean}} Dispatcher */

const LOCAL = ["localhost", "127.0.0.1", "0.0.0.0", "[::1]"];
const setting = process.env.HTTPS_PROXY;
const original = globalThis.fetch;
/** @type {WeakSet<Dispatcher>} */
const diverted = new WeakSet();

/**
 * @param {URL} proxy
 * @param {Target} target
 * @returns {Promise<Socket>}
 */
async function tunnel(proxy, target) {
  const { once } = require("node:events");
  const isTls = target.protocol === "https:";
  const host = target.hostname.replace(/^\[|\]$/g, "");
  const path = `${host.includes(":") ? `[${host}]` : host}:${target.port || (isTls ? 443 : 80)}`;
  const login = `${decodeURIComponent(proxy.username)}:${decodeURIComponent(proxy.password)}`;
  const headers = { host: path, "proxy-authorization": `Basic ${btoa(login)}` };
  const options = { host: proxy.hostname, port: proxy.port, method: "CONNECT", agent: false };
  const request = require("node:http").request({ ...options, path, headers });
  const [answer, socket] = await once(request.end(), "connect");
  if (answer.statusCode !== 200) {
    socket.destroy();
    throw new Error(`${answer.statusCode} ${answer.statusMessage}`);
  }
  if (!isTls) return socket;
  const servername = require("node:net").isIP(host) ? undefined : host;
  const secured = require("node:tls").connect({ socket, host, servername });
  await once(secured, "secureConnect");
  return secured;
}

/**
 * Node does not export its `Agent`, so the class is taken from the one that it makes for itself.
 * @param {URL} proxy
 * @returns {void}
 */
function divert(proxy) {
  // The first look at this class makes that agent.
  void Response;
  /** @type {Dispatcher | undefined} */
  const agent = Reflect.get(globalThis, Symbol.for("undici.globalDispatcher.1"));
  if (!agent || agent.constructor.name !== "Agent" || diverted.has(agent)) return;
  /** @type {(target: Target, done: (error: unknown, socket?: Socket) => void) => void} */
  const connect = (target, done) => void tunnel(proxy, target).then((to) => done(null, to), done);
  /** @type {Dispatcher} */
  const proxied = Reflect.construct(agent.constructor, [{ connect }]);
  const direct = agent.dispatch.bind(agent);
  agent.dispatch = (options, handler) =>
    LOCAL.includes(new URL(options.origin).hostname)
      ? direct(options, handler)
      : proxied.dispatch(options, handler);
  diverted.add(agent);
}

if (setting && original && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  /** @type {typeof original} */
  globalThis.fetch = async function fetch(input, init = undefined) {
    divert(new URL(setting));
    return original(input, init);
  };
}
