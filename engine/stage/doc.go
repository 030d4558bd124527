// Package stage runs messages through the devices of one queue, and reports
// how each message ended. It does not use the database: package queue stores the results.
//
// # Terms
//
//   - A stage is the devices between one queue and the next queue, or the end of the channel.
//   - The devices before the queue are those between the source and a channel's first queue.
//     They are part of the first stage, and run before the message is stored.
//   - An [Attempt] is one run of a message through its stage.
//   - A resume point is the device at which a stored message continues.
//     The devices before it have passed the message, and are not called again.
//   - A step is one entry in a message's history. Each call of a device adds one.
//   - Labels are a message's key, indexed fields and dedup key. The queue's settings produce them.
//   - A [Successor] is a new message for another queue. A branch, a split and the end of a stage
//     make successors. To store them is to hand the message over.
//   - A partner is the outside system that a device calls.
//   - A probe is a message that is sent before earlier ones, to find out whether a partner works.
//     Package doubt explains why, and what a suspect is.
//   - A restricted message or step may contain a secret. Only administrators may read it.
//
// # Entry points
//
// [Build] makes the stages of a channel. [Stage.Intake] takes a new message up to its queue.
// [Stage.Run] runs one stored message, [Stage.RunBatch] runs several, and [Stage.RunProbe] runs a probe.
//
// # Concurrency
//
// The package starts no goroutines. Many goroutines may use one Stage, but only one may use an Attempt.
//
// # Invariants
//
//   - A device's changes to a message are kept only if it passes or delays the message.
//   - A panic in a device is a failure of that call, and affects no other message.
//   - Secrets are redacted from a device's texts before they enter a step.
//   - In a batch, no message gets past an earlier message of its key that stays queued.
package stage
