"""Anthropic's computer toolset.

python anthropic_loop.py PROFILE TASK MODEL

Needs DESKGATE_URL, DESKGATE_TOKEN (an operator's) and ANTHROPIC_API_KEY.
"""

import sys

from anthropic import Anthropic
from anthropic.types import MessageParam

from deskgate import Deskgate

MAX_TURNS = 100

profile, task, model = sys.argv[1:]
client = Anthropic()
messages: list[MessageParam] = [{"role": "user", "content": task}]

# This size is within every model's limit, so the API never shrinks a picture and skews the clicks.
with (
    Deskgate() as manager,
    manager.session(profile, task, max_width=1280, max_height=800) as desktop,
):
    for _ in range(MAX_TURNS):
        reply = client.messages.create(
            model=model,
            max_tokens=4096,
            tools=[{"type": "computer_toolset_20260801"}],
            messages=messages,
        )
        results = desktop.tool_calls("anthropic", reply.content)
        if not results:
            print(*(block.text for block in reply.content if block.type == "text"))
            break
        messages += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": results},
        ]
    else:
        sys.exit(f"not done after {MAX_TURNS} turns")
