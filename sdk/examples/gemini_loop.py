"""Gemini's computer use, through generateContent.

python gemini_loop.py PROFILE TASK MODEL

Needs DESKGATE_URL, DESKGATE_TOKEN (an operator's) and GEMINI_API_KEY.
"""

import sys

from google import genai
from google.genai import types

from deskgate import Deskgate

MAX_TURNS = 100

profile, task, model = sys.argv[1:]
client = genai.Client()
computer = types.ComputerUse(environment=types.Environment.ENVIRONMENT_DESKTOP)
config = types.GenerateContentConfig(tools=[types.Tool(computer_use=computer)])
chat = client.chats.create(model=model, config=config)

with Deskgate() as manager, manager.session(profile, task) as desktop:
    reply = chat.send_message(task)
    for _ in range(MAX_TURNS):
        results = desktop.tool_calls("gemini", reply.parts or [])
        if not results:
            print(reply.text)
            break
        reply = chat.send_message([types.Part.model_validate(part) for part in results])
    else:
        sys.exit(f"not done after {MAX_TURNS} turns")
