"""An editor on the official Python SDK. It plays the steps that its second argument lists, and prints all that it hears."""

import asyncio
import json
import os
import sys

import acp
from acp import schema


def show(kind, model):
    print(json.dumps({"heard": kind, **model.model_dump(mode="json", by_alias=True, exclude_none=True)}), flush=True)


class Editor:
    def __init__(self):
        self.step, self.session = {}, None

    def on_connect(self, agent):
        self.agent = agent

    async def session_update(self, session_id, update, **_):
        show("update", update)
        if self.step.get("cancel_on", "\0") in update.model_dump_json():
            del self.step["cancel_on"]
            await self.agent.cancel(session_id=session_id)

    async def request_permission(self, session_id, tool_call, options, **_):
        show("permission", tool_call)
        chosen = next((option for option in options if option.kind == self.step.get("answer")), None)
        if chosen is None:
            await self.agent.cancel(session_id=session_id)
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen.option_id)
        )

    async def play(self, step):
        self.step = step
        if "new" in step:
            servers = [schema.McpServerStdio(**server) for server in step["new"]]
            reply = await self.agent.new_session(cwd=os.getcwd(), mcp_servers=servers)
            self.session = reply.session_id
            return reply
        if "load" in step:
            self.session = step["load"] or self.session
            return await self.agent.load_session(cwd=os.getcwd(), session_id=self.session)
        if "mode" in step:
            return await self.agent.set_session_mode(session_id=self.session, mode_id=step["mode"])
        blocks = schema.PromptRequest.model_validate({"sessionId": self.session, "prompt": step["prompt"]}).prompt
        return await self.agent.prompt(session_id=self.session, prompt=blocks)


async def main():
    editor = Editor()
    async with acp.spawn_agent_process(editor, sys.argv[1], "acp", env=os.environ, cwd="/") as (agent, _):
        show("initialized", await agent.initialize(protocol_version=acp.PROTOCOL_VERSION))
        for step in json.loads(sys.argv[2]):
            try:
                show("reply", await editor.play(step))
            except acp.RequestError as error:
                print(json.dumps({"heard": "error", "code": error.code, "message": str(error)}), flush=True)


asyncio.run(asyncio.wait_for(main(), 60))
