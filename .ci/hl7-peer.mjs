// An MLLP peer made with @medplum/hl7, for the tests of the MLLP devices. It has the commands of hl7_peer.py.
import { createServer } from "node:net";
import { Hl7Message } from "@medplum/core";
import { Hl7Client, Hl7Connection } from "@medplum/hl7";

/**
 * @param {Hl7Message} message
 * @param {string} segment
 * @param {number} field
 */
const valueOf = (message, segment, field) => message.getSegment(segment)?.getField(field)?.getComponent(1);

/** @param {import("node:net").Socket} socket */
function answer(socket) {
  const connection = new Hl7Connection(socket);
  connection.addEventListener("message", ({ message }) => {
    const id = valueOf(message, "MSH", 10);
    console.log(`${id} ${valueOf(message, "PID", 5)} ${message.segments.filter((segment) => segment.name).length}`);
    connection.send(message.buildAck({ ackCode: id === "refuse" ? "AE" : "AA" }));
  });
}

const [command, port, ...messages] = process.argv.slice(2);
if (command === "send") {
  const client = new Hl7Client({ host: "127.0.0.1", port: Number(port) });
  for (const message of messages) {
    const ack = await client.sendAndWait(Hl7Message.parse(message));
    console.log(valueOf(ack, "MSA", 1), valueOf(ack, "MSA", 2));
  }
  await client.close();
} else {
  // The package's own server would listen on every interface.
  const server = createServer(answer).listen(0, "127.0.0.1", () => {
    console.log(String(/** @type {import("node:net").AddressInfo} */ (server.address()).port));
  });
}
