// @ts-check
import { tool } from '@langchain/core/tools';
import { interrupt } from '@langchain/langgraph';
import { z } from 'zod';

/**
 * A tool that pauses its graph while a person decides. The interrupt's value is the approval:
 * `{ approval_id, status, expires_at, url }`. The resume value is ignored, because only the
 * gateway records decisions. A graph that is resumed before the decision pauses again.
 * @param {string} gateway The agents' port, such as http://127.0.0.1:8480
 * @param {string} key The agent's Holdpoint key
 */
export function cancelOrderTool(gateway, key) {
  return tool(
    async (
      { order, reason },
      /** @type {import('@langchain/core/tools').ToolRuntime} */ runtime,
    ) => {
      // LangGraph runs the tool again on resume, and the same id gets the first call's outcome.
      // Some models reuse their ids, so add the namespace, which names this step of this thread.
      const callId = `${runtime.configurable?.checkpoint_ns}/${runtime.toolCallId}`;
      let waitSeconds = 0;
      for (;;) {
        const response = await fetch(`${gateway}/orders/orders/${encodeURIComponent(order)}/cancel`, {
          method: 'POST',
          headers: {
            Authorization: `Bearer ${key}`,
            'Content-Type': 'application/json',
            'Holdpoint-Call': callId,
            Prefer: `wait=${waitSeconds}`,
          },
          body: JSON.stringify({ reason }),
        });
        const text = await response.text();
        if (response.headers.get('Holdpoint-Code') !== 'approval_pending') return text;
        const approval = JSON.parse(text).approval;
        // Once the call is approved, nobody would resume the graph again: wait for the response.
        if (approval.status === 'pending') interrupt(approval);
        else waitSeconds = 25;
      }
    },
    {
      name: 'cancel_order',
      description: 'Cancels an order, once a person has approved.',
      schema: z.object({ order: z.string(), reason: z.string() }),
    },
  );
}
