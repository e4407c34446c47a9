// @ts-check
// A stand-in for any MCP server that speaks only stdio.
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { z } from 'zod';

const titles = new Set(['groceries', 'ideas']);
const server = new McpServer({ name: 'notes', version: '1.0.0' });
const inputSchema = { title: z.string() };
server.registerTool('read_note', { inputSchema }, ({ title }) => ({
  content: [{ type: 'text', text: titles.has(title) ? `The text of ${title}` : 'No such note' }],
}));
server.registerTool('delete_note', { inputSchema }, ({ title }) => ({
  content: [{ type: 'text', text: titles.delete(title) ? 'Deleted' : 'No such note' }],
}));
await server.connect(new StdioServerTransport());
