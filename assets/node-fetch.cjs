// Sends Node's `fetch` through the sandbox's proxy, in versions that cannot do so themselves.
// Any program with a Node inside may load this. So its syntax suits Node 8, it leaves other
// runtimes alone, and it does next to nothing until the first fetch.
"use strict";

/** @typedef {import("node:net").Socket} Socket */
/** @typedef {{hostname: string, port: string, protocol: string}} Target */
/** @typedef {{dispatch(options: {origin: string | URL}, handler: unknown): boolean}} Dispatcher */

const LOCAL = ["localhost", "127.0.0.1", "0.0.0.0", "[::1]"];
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

/** @returns {void} */
function wrapFetch() {
  const setting = process.env.HTTPS_PROXY;
  const original = globalThis.fetch;
  if (!setting || !original) return;
  /** @type {typeof original} */
  globalThis.fetch = async function fetch(input, init = undefined) {
    try {
      divert(new URL(setting));
    } catch (_) {
      // A program that has replaced Node's classes keeps its own `fetch`.
    }
    return original(input, init);
  };
}

/**
 * Node 22 finds the proxy itself, and each process then warns that this is experimental. The
 * warning comes within the first turn of the event loop, so the filter lasts only that long.
 * @returns {void}
 */
function hideProxyWarning() {
  const original = process.emit;
  /** @type {(this: unknown, ...event: any[]) => any} */
  const emit = function (...event) {
    const isOurs = event[0] === "warning" && event[1] && event[1].code === "UNDICI-EHPA";
    return isOurs ? false : Reflect.apply(original, this, event);
  };
  process.emit = emit;
  setImmediate(() => {
    if (process.emit === emit) Reflect.deleteProperty(process, "emit");
  }).unref();
}

try {
  // These runtimes find the proxy themselves, and Deno forbids even a look at the variables.
  const isNode = !["deno", "bun", "electron"].some((name) => name in process.versions);
  if (isNode && Number.parseInt(process.versions.node, 10) >= 18) {
    if (process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) hideProxyWarning();
    else wrapFetch();
  }
} catch (_) {
  // A program without the proxy is better than one that cannot start.
}
