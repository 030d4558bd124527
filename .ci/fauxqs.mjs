// Runs fauxqs, an SQS server that we did not write, on a free loopback port,
// and prints its URL. Its own command line would listen on every interface.
import { buildApp } from "fauxqs";

/** @type {string} */
const url = await buildApp({ logger: false }).listen({ host: "127.0.0.1", port: 0 });
console.log(url);
