// Runs oidc-provider, an OpenID Connect provider that we did not write, on a free loopback port. It prints its URL,
// reads the client's redirect URL from standard input, and then prints "ready".
//
// The claims follow the library's defaults, so the ID token has only the subject and the rest is at the userinfo
// endpoint. The sign-in page is our own, because the library's loads a font from the internet.
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
const issuer = `http://127.0.0.1:${port}`;
console.log(issuer);
const [redirect] = await once(createInterface({ input: process.stdin }), "line");

/**
 * The claims that were last typed for each subject.
 * @type {Map<string, import("oidc-provider").AccountClaims>}
 */
const accounts = new Map();

const provider = new Provider(issuer, {
  clients: [{ client_id: "sluice", client_secret: "the-client-secret", redirect_uris: [redirect] }],
  claims: { openid: ["sub"], profile: ["preferred_username"], email: ["email"], groups: ["groups"] },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => accounts.get(sub) ?? { sub } }),
  renderError: (context, out) => {
    context.body = out;
  },
});

/**
 * Asks for the user's claims in JSON, and signs that user in. An empty answer is a refusal.
 * @param {import("node:http").IncomingMessage} request
 * @param {import("node:http").ServerResponse} response
 */
async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html; charset=utf-8");
    response.end(`<!doctype html><h1>The provider</h1><form method="post"><input name="claims"></form>`);
    return;
  }
  const typed = new URLSearchParams(await text(request)).get("claims");
  if (!typed) {
    await provider.interactionFinished(request, response, { error: "access_denied", error_description: "the user has cancelled" });
    return;
  }
  const claims = JSON.parse(typed);
  accounts.set(claims.sub, claims);
  const grant = new provider.Grant({ accountId: claims.sub, clientId: "sluice" });
  grant.addOIDCScope(String(params.scope));
  await provider.interactionFinished(request, response, { login: { accountId: claims.sub }, consent: { grantId: await grant.save() } });
}

const serveProtocol = provider.callback();
server.on("request", (request, response) => {
  // Without the cookie of its session, the provider asks for the user at every sign-in.
  request.headers.cookie = request.headers.cookie?.replace(/\b_session[^;]*;?/g, "");
  const serve = request.url?.startsWith("/interaction/") ? interact : serveProtocol;
  serve(request, response);
});
console.log("ready");
