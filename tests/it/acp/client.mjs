// A client made of the official SDK, which a test works by lines of JSON.
// Usage: node client.mjs PROGRAM ARGUMENT...
//
// It takes {request, params, id}, {notify, params}, {answer} and {signal} on stdin. It prints {update},
// {question}, {withdrawn}, {id, result} and {id, error} as the SDK has parsed them, and {exit} at the end.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

/**
 * @typedef {object} Order
 * @property {string} [request]
 * @property {string} [notify]
 * @property {unknown} [params]
 * @property {number} [id]
 * @property {acp.RequestPermissionOutcome} [answer]
 * @property {NodeJS.Signals} [signal]
 */

/**
 * @param {object} report
 * @returns {void}
 */
function print(report) {
    process.stdout.write(`${JSON.stringify(report)}\n`);
}

const [program, ...args] = process.argv.slice(2);
const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
child.on("close", (status) => {
    process.stdout.write(`${JSON.stringify({ exit: { status } })}\n`, () => process.exit());
});

/** @type {((response: acp.RequestPermissionResponse) => void) | undefined} */
let answerQuestion;

const { agent } = acp
    .client({ name: "tests" })
    .onNotification("session/update", ({ params }) => print(params))
    .onRequest("session/request_permission", ({ params, signal }) => {
        print({ question: params });
        signal.addEventListener("abort", () => print({ withdrawn: params.toolCall.toolCallId }));
        return new Promise((resolve) => (answerQuestion = resolve));
    })
    .onRequest("*", ({ method }) => {
        print({ unexpected: method });
        throw acp.RequestError.methodNotFound(method);
    })
    .connect(
        acp.ndJsonStream(
            /** @type {WritableStream<Uint8Array>} */ (Writable.toWeb(child.stdin)),
            /** @type {ReadableStream<Uint8Array>} */ (Readable.toWeb(child.stdout)),
        ),
    );

for await (const line of createInterface({ input: process.stdin })) {
    /** @type {Order} */
    const { request, notify, params, id, answer, signal } = JSON.parse(line);
    if (request) {
        // The SDK runs a notification's handler a few ticks late, so a response waits for those before it.
        agent.request(request, params).then(
            (result) => setImmediate(print, { id, result }),
            ({ code, message }) => setImmediate(print, { id, error: { code, message } }),
        );
    } else if (notify) {
        await agent.notify(notify, params);
    } else if (answer) {
        answerQuestion?.({ outcome: answer });
    } else {
        child.kill(signal);
    }
}
child.stdin.end();
