// Package doubt decides what becomes of a message that a device could not take.
// It does no I/O, and reads neither a clock nor a source of random numbers.
//
// A doubtful failure may be the fault of the message or of the partner. The
// message first uses its attempts, and is then a suspect. A suspect is errored
// when another message, sent after that, has passed the device, and the suspect
// has then failed once more. Until then it waits.
//
// Where later messages wait behind a suspect, a [Round] sends them as probes,
// directly after its failure. If a probe passes, the messages that it has
// overtaken are errored, because delivering them now would change the order.
// That errors a good message only if an outage ends during a round, so rounds
// take a small share of the time.
//
// A [Record] is stored with each message. A [Partner] lives in the memory of the
// queue's owner. A new owner starts with no evidence, which can only make a suspect wait longer.
package doubt
