"""Makes calls with unmodified SDKs over WebSockets and gRPC, for ../../sockets.

Usage: sockets.py CLIENT HOST:PORT MODEL CALLS. It prints a line for each call: the total
tokens that the SDK has read from the answer, or else the name of its error.
"""

import asyncio
import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

KEY = "dummy"
Outcomes = Iterable[object]


def openai_client(address: str) -> Any:
    from openai import OpenAI

    return OpenAI(base_url=f"http://{address}/v1", api_key=KEY)


def responses(address: str, model: str, calls: int) -> Outcomes:
    with openai_client(address).responses.connect() as socket:
        for _ in range(calls):
            socket.response.create(model=model, input="Hello")
            event = next(e for e in socket if e.type in ("response.completed", "error"))
            yield event.error.code if event.type == "error" else event.response.usage.total_tokens


def realtime_outcome(socket: Iterator[Any]) -> object:
    response = next(e for e in socket if e.type == "response.done").response
    return response.status_details.error.code if response.status == "failed" else response.usage.total_tokens


def realtime(address: str, model: str, calls: int) -> Outcomes:
    with openai_client(address).realtime.connect(model=model) as socket:
        for _ in range(calls):
            socket.response.create()
            yield realtime_outcome(socket)


def realtime_speech(address: str, model: str, calls: int) -> Outcomes:
    """Speaks whenever the server is listening, and so starts responses without asking."""
    from websockets.exceptions import ConnectionClosed

    patience = {"on_reconnecting": lambda _: None, "max_retries": 30, "max_delay": 2}
    with openai_client(address).realtime.connect(model=model, **patience) as socket:
        for event in socket:
            if event.type == "response.done":
                yield event.response.usage.total_tokens
                calls -= 1
            if calls == 0:
                return
            if event.type in ("session.created", "response.done"):
                with contextlib.suppress(ConnectionClosed):
                    socket.input_audio_buffer.append(audio="AAAA" * 1200)


def live(address: str, model: str, calls: int) -> Outcomes:
    from google import genai
    from google.genai import errors

    async def talk() -> list[object]:
        outcomes: list[object] = []
        client = genai.Client(api_key=KEY, http_options={"base_url": f"https://{address}"})
        try:
            async with client.aio.live.connect(model=model) as session:
                for _ in range(calls):
                    await session.send_client_content(turns={"role": "user", "parts": [{"text": "Hello"}]})
                    outcomes += [
                        m.usage_metadata.total_token_count async for m in session.receive() if m.usage_metadata
                    ]
        except errors.APIError as error:
            outcomes.append(f"{error.code}/{str(error.details).partition(':')[0]}")
        return outcomes

    return asyncio.run(talk())


def xai_caller(address: str, model: str) -> Callable[[int], object]:
    """Odd calls stream."""
    import grpc
    from xai_sdk import Client
    from xai_sdk.chat import user

    client = Client(api_key=KEY, api_host=address, use_insecure_channel=True)

    def call(number: int) -> object:
        chat = client.chat.create(model=model, messages=[user("Hello")], max_tokens=100)
        try:
            return (list(chat.stream())[-1][0] if number % 2 else chat.sample()).usage.total_tokens
        except grpc.RpcError as error:
            return error.code().name

    return call


def xai(address: str, model: str, calls: int) -> Outcomes:
    return map(xai_caller(address, model), range(calls))


def xai_burst(address: str, model: str, calls: int) -> Outcomes:
    with ThreadPoolExecutor(calls) as threads:
        return list(threads.map(xai_caller(address, model), range(calls)))


def gemini_grpc(address: str, model: str, calls: int) -> Outcomes:
    import grpc
    from google.ai import generativelanguage_v1beta as api
    from google.ai.generativelanguage_v1beta.services.generative_service.transports import grpc as transports
    from google.api_core.exceptions import GoogleAPICallError

    channel = grpc.insecure_channel(address)
    client = api.GenerativeServiceClient(transport=transports.GenerativeServiceGrpcTransport(channel=channel))
    for _ in range(calls):
        try:
            answer = client.generate_content({"model": f"models/{model}", "contents": [{"parts": [{"text": "Hello"}]}]})
            yield answer.usage_metadata.total_token_count
        except GoogleAPICallError as error:
            yield type(error).__name__


CLIENTS = {f.__name__: f for f in (responses, realtime, realtime_speech, live, xai, xai_burst, gemini_grpc)}

if __name__ == "__main__":
    for outcome in CLIENTS[sys.argv[1]](sys.argv[2], sys.argv[3], int(sys.argv[4])):
        print(outcome)
