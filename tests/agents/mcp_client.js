// Drives a workbench with the official TypeScript client, and prints what it saw as JSON.
// Usage: mcp_client.js DESKGATE stdio|http legacy|auto
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [command, way, mode] = process.argv.slice(2);
const { DESKGATE_URL, DESKGATE_TOKEN } = process.env;
const transport =
  way === "stdio"
    ? new StdioClientTransport({ command, args: ["mcp"], env: { DESKGATE_URL, DESKGATE_TOKEN } })
    : new StreamableHTTPClientTransport(new URL("/mcp", DESKGATE_URL), {
        requestInit: { headers: { authorization: `Bearer ${DESKGATE_TOKEN}` } },
      });

const client = new Client({ name: "test", version: "0" }, { versionNegotiation: { mode } });
await client.connect(transport);
const { tools } = await client.listTools();
const typed = await client.callTool({ name: "type_text", arguments: { text: `echo ${way} ${mode} é >>outbox/a\n` } });
const refused = await client.callTool({ name: "press_key", arguments: { keys: "bogus" } });
console.log(
  JSON.stringify({
    version: client.getNegotiatedProtocolVersion(),
    tools: tools.map((tool) => tool.name),
    typed: typed.content.map((block) => block.type),
    refused: refused.isError,
  }),
);
await client.close();
