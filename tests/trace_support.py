"""One run of an agent, recorded by the real SDKs. Its first refund fails, and its second works."""

import asyncio
import base64
import json
from contextlib import suppress

PROMPT = "Refund order 17."
CALLS = [("get_order", {"order": 17}), *[("refund", {"payment": "P-901"})] * 2]
ORDER, REFUND, PROBLEM = {"payment": "P-901"}, {"refund": "R-5"}, "503 Service Unavailable"


def tools(failure):
    attempts = []

    def get_order(order: int) -> dict:
        """Look up an order."""
        return ORDER

    def refund(payment: str) -> dict:
        """Refund a payment."""
        attempts.append(payment)
        if len(attempts) == 1:
            raise failure(PROBLEM)
        return REFUND

    return [get_order, refund]


def tracing():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter.get_finished_spans


def as_console(spans):
    return "\n".join(span.to_json() for span in spans)


def as_lines(spans):
    return "\n".join(span.to_json(indent=None) for span in spans)


def as_protobuf_json(spans):
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    return MessageToJson(encode_spans(spans), preserving_proto_field_name=True)


def as_otlp(spans):
    """A batch on each line, with ids in hex and enums as numbers, as the collector writes it."""
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    def in_hex(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
        return fields | {key: base64.b64decode(fields[key]).hex() for key in ids}

    batches = (encode_spans(spans[n : n + 3]) for n in range(0, len(spans), 3))
    texts = (MessageToJson(batch, use_integers_for_enums=True) for batch in batches)
    return "\n".join(json.dumps(json.loads(text, object_hook=in_hex)) for text in texts)


def pydantic_ai_spans(**settings):
    from pydantic_ai import Agent, InstrumentationSettings, ModelRetry
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    parts = iter([*(ToolCallPart(*call) for call in CALLS), TextPart("Done.")])
    model = FunctionModel(lambda *_: ModelResponse([next(parts)]))
    provider, spans = tracing()
    agent = Agent(model, tools=tools(ModelRetry))
    agent.instrument = InstrumentationSettings(tracer_provider=provider, **settings)
    asyncio.run(agent.run(PROMPT))  # run_sync would leave a loop open
    return spans()


def langchain_run(*callbacks):
    """The messages. The middleware turns the tool's exception into a text."""
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolRetryMiddleware
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            from langchain_core.utils.function_calling import convert_to_openai_tool

            return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    replies = [
        AIMessage("", tool_calls=[{"id": f"c{n}", "name": name, "args": arguments}])
        for n, (name, arguments) in enumerate(CALLS)
    ]
    model = Scripted(messages=iter([*replies, AIMessage("Done.")]))
    agent = create_agent(
        model, tools(RuntimeError), middleware=[ToolRetryMiddleware(max_retries=0)]
    )
    return agent.invoke({"messages": [("user", PROMPT)]}, {"callbacks": [*callbacks]})["messages"]


def openinference_spans():
    from openinference.instrumentation import OITracer, TraceConfig

    provider, spans = tracing()
    tracer = OITracer(provider.get_tracer("test"), TraceConfig())
    functions = {function.__name__: tracer.tool(function) for function in tools(RuntimeError)}

    @tracer.agent
    def agent(question):
        for name, arguments in CALLS:
            with suppress(RuntimeError):
                functions[name](*arguments.values())

    agent(PROMPT)
    return spans()


def langsmith_root():
    """The tree of runs that LangChain's tracer would send."""
    from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

    langchain_run(collector := RunCollectorCallbackHandler())
    return collector.traced_runs[0]
