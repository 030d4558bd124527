// Package doubt decides what happens to a message that a device failed to process.
// It does no I/O, and reads neither a clock nor a source of random numbers.
//
// A doubtful failure may be caused by the message or by the partner, which is the
// system that the device sends to. The message first uses its attempts, and then
// becomes a suspect. A suspect waits until there is evidence that the partner
// works: another message, sent after it became a suspect, has passed the device.
// If the suspect then fails once more, it is errored.
//
// When later messages wait behind a suspect, no such evidence can appear. So a
// [Round] sends them as probes, directly after the suspect's failure. If a probe
// passes, the messages that it has overtaken are errored, because delivering them
// now would change the order. That errors a good message only if an outage ends
// during a round, so rounds are limited to a small share of the time.
//
// A [Record] is stored with each message. A [Partner] is kept in the memory of the
// node that owns the queue. A new owner starts with no evidence, which can only make
// a suspect wait longer.
package doubt
