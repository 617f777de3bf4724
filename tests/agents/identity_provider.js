// A certified OpenID provider on loopback. Anyone can sign in, and NAME@GROUP.test is in that group.
import Provider from "oidc-provider";

const port = Number(process.argv[2]);
const client = {
  client_id: "deskgate",
  client_secret: "provider-secret",
  token_endpoint_auth_method: "client_secret_post",
  grant_types: ["urn:ietf:params:oauth:grant-type:device_code"],
  response_types: [],
  redirect_uris: [],
};
new Provider(`http://127.0.0.1:${port}`, {
  clients: [client],
  features: { deviceFlow: { enabled: true } },
  claims: { openid: ["sub"], email: ["email", "email_verified"], groups: ["groups"] },
  findAccount: (_, id) => ({
    accountId: id,
    claims: () => ({
      sub: id,
      email: id,
      email_verified: id.startsWith("unverified@") ? "false" : undefined,
      groups: ["staff", id.split(/[@.]/)[1]],
    }),
  }),
}).listen(port, "127.0.0.1");
