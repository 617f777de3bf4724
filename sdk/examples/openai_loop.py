"""OpenAI's computer tool.

python openai_loop.py PROFILE TASK MODEL

Needs DESKGATE_URL, DESKGATE_TOKEN (an operator's) and OPENAI_API_KEY.
"""

import sys

from openai import OpenAI

from deskgate import Deskgate

MAX_TURNS = 100

profile, task, model = sys.argv[1:]
client = OpenAI()

with Deskgate() as manager, manager.session(profile, task) as desktop:
    reply = client.responses.create(model=model, tools=[{"type": "computer"}], input=task)
    for _ in range(MAX_TURNS):
        results = desktop.tool_calls("openai", reply.output)
        if not results:
            print(reply.output_text)
            break
        reply = client.responses.create(
            model=model, tools=[{"type": "computer"}], input=results, previous_response_id=reply.id
        )
    else:
        sys.exit(f"not done after {MAX_TURNS} turns")
