"""An MLLP peer made with python3-hl7, for the tests of the MLLP devices.

send PORT MESSAGE... prints the code and the control id of each ACK.
listen prints its port, and then each message's control id, family name and number of segments.
"""

import asyncio
import sys

import hl7.mllp


async def send(port: int, messages: list[str]) -> None:
    reader, writer = await hl7.mllp.open_hl7_connection("127.0.0.1", port, encoding="utf-8")
    for message in messages:
        writer.writemessage(hl7.parse(message))
        await writer.drain()
        ack = await asyncio.wait_for(reader.readmessage(), 30)
        print(ack["MSA.F1"], ack["MSA.F2"])


async def answer(reader: hl7.mllp.HL7StreamReader, writer: hl7.mllp.HL7StreamWriter) -> None:
    try:
        while True:
            message = await reader.readmessage()
            print(message["MSH.F10"], message["PID.F5.R1.C1"], len(message), flush=True)
            writer.writemessage(message.create_ack("AE" if message["MSH.F10"] == "refuse" else "AA"))
            await writer.drain()
    except asyncio.IncompleteReadError:
        writer.close()


async def listen() -> None:
    server = await hl7.mllp.start_hl7_server(answer, "127.0.0.1", 0, encoding="utf-8")
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(send(int(sys.argv[2]), sys.argv[3:]) if sys.argv[1] == "send" else listen())
